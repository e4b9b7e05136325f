"""The folders of runs that are over, for as long as someone may ask for their logs or files."""

import math
import time

from constellation.agent.folder import RunFolder
from constellation.agent.store import Store
from orbit_api.primitives import limits


class KeptRuns:
    """Keeps a run's folder for `keep_s`, or for at least `keep_logs_s` if it has the only copy of the run's results."""

    def __init__(self, store: Store) -> None:
        self.keep_s = self.keep_logs_s = math.inf
        self._store = store
        # By run id: the folder, and when the run finished by the wall clock. Oldest first.
        self._usual: dict[str, tuple[RunFolder, float]] = {}
        self._with_logs: dict[str, tuple[RunFolder, float]] = {}

    def add(self, run_id: str, folder: RunFolder, finished_s: float) -> None:
        (self._with_logs if folder.has_only_copy.exists() else self._usual)[run_id] = folder, finished_s

    def get(self, run_id: str) -> RunFolder | None:
        found = self._usual.get(run_id) or self._with_logs.get(run_id)
        return found[0] if found else None

    def pop(self, run_id: str) -> RunFolder:
        return (self._usual.pop(run_id, None) or self._with_logs.pop(run_id))[0]

    def expire(self) -> None:
        for runs, keep_s in ((self._usual, self.keep_s), (self._with_logs, max(self.keep_s, self.keep_logs_s))):
            while runs:
                run_id, (_, finished_s) = next(iter(runs.items()))
                if time.time() - finished_s < keep_s and len(runs) <= limits.FINISHED_MISSIONS:
                    break
                self._store.discard(self.pop(run_id))
