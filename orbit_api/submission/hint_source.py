"""Asks the plane, and never lets it hold a submission up for long."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from orbit_api.errors import OrbitError, Unreachable
from orbit_api.model.hints import Answer, Question
from orbit_api.submission.client_state import Endpoint
from orbit_api.submission.dialer import Dialer, Tell
from orbit_api.submission.discovery import endpoints_in

_PATIENCE_S = 1.0
_REST_S = 10.0  # After a failure, so that a frozen plane costs a big file one second in eleven.


class HintSource:
    def __init__(self, planes: Sequence[str], dialer: Dialer, tell: Tell) -> None:
        self._dialer = dialer
        self._tell = tell
        self._fleet = dialer.fleet(*planes, timeout_s=_PATIENCE_S / len(planes)) if planes else None
        self._rests_until_s = 0.0
        # Beside the first hint, so that a frozen plane is waited for once.
        self._pool = ThreadPoolExecutor(1)
        self._listed = self._pool.submit(self._list, planes)

    def ask(self, question: Question) -> Answer | None:
        if self._fleet is None or time.monotonic() < self._rests_until_s:
            return None
        try:
            return self._fleet.hint(question)
        except OrbitError as error:
            cause = f"the fleet plane {error}" if isinstance(error, Unreachable) else f"the fleet plane said: {error}"
            self._tell(f"no hint: {cause}; trying Constellations directly")
            self._rests_until_s = time.monotonic() + _REST_S
            return None

    def listed(self) -> list[Endpoint]:
        return self._listed.result()

    def close(self) -> None:
        self._pool.shutdown()
        if self._fleet:
            self._fleet.close()

    def _list(self, planes: Sequence[str]) -> list[Endpoint]:
        if not planes:
            return []
        try:
            with self._dialer.fleet(*planes, timeout_s=_PATIENCE_S / len(planes)) as fleet:
                return endpoints_in(fleet.constellations(brief=True))
        except OrbitError:
            return []
