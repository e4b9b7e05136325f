"""Takes one command through the fleet: submits it, waits out its team's quota, and follows it to its exit code."""

import re
import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache

from orbit_api.backoff import Backoff
from orbit_api.errors import OrbitError, Unreachable
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import MAIN, Mission
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.proposals import Cause, Kind, Ref, Refusal, Refused
from orbit_api.submission.client_state import ClientState, ClientStateError, Endpoint
from orbit_api.submission.discovery import Discovery
from orbit_api.submission.follower import LogFollower
from orbit_api.submission.submit import submit
from orbit_api.submission.terms import SubmitTerms
from orbit_cli.display.log_printer import Printer
from orbit_cli.display.output import note
from orbit_cli.display.queue import standing
from orbit_cli.flags import connect

_NOT_FOUND = 127
_CANCELLING = (signal.SIGINT, signal.SIGTERM)


class Cancelled(BaseException):
    def __init__(self, number: int) -> None:
        self.code = 128 + number


def check_unused(mission: Mission, discovery: Discovery) -> None:
    """Each Constellation refuses a name that it has, but another would take it."""
    found = discovery.ask_each(lambda client: client.snapshot(Kind.MISSION, team=mission.team, mission=mission.name))
    for endpoint, snapshot in found.items():
        if snapshot.missions:
            raise OrbitError(f"{Ref.to(mission)} is already in {endpoint}; delete it, or choose another --name")


def run(mission: Mission, terms: SubmitTerms, *, detach: bool) -> int:
    """Returns the code to exit with. Ctrl-C and SIGTERM cancel the Mission; a lost terminal does not."""

    def cancel(number: int, _: object) -> None:
        raise Cancelled(number)

    for number in _CANCELLING:
        signal.signal(number, cancel)
    placed: list[Endpoint] = []
    try:
        _submit(mission, replace(terms, forget=True, if_version=0), placed)
        note(f"Mission {mission.key} -> {placed[0].name}")
        _tell_standing(mission, placed[0])
        return 0 if detach else _attend(mission, placed[0])
    except Cancelled as cancelled:
        for number in _CANCELLING:
            signal.signal(number, signal.SIG_DFL)
        for endpoint in placed:
            _cancel(mission, endpoint)
        return cancelled.code


def _submit(mission: Mission, terms: SubmitTerms, placed: list[Endpoint]) -> None:
    tell, backoff = cache(note), Backoff(0.25, 5.0)
    while True:
        with _uninterrupted():
            (result,) = submit([mission], terms, tell)
            if result.address:  # Even if the outcome is unknown.
                placed.append(Endpoint(result.constellation, result.address))
            if not result.failure:
                # Its name is never submitted again, so there is nothing to remember.
                with suppress(ClientStateError), closing(ClientState(terms.state_dir, terms.planes)) as state:
                    state.forget(mission.key, placed[-1])
                return
        waitable = next(filter(_will_pass, result.refusals), None)
        if waitable is None or terms.now or placed:
            raise OrbitError(f"Mission {mission.key}: {result.reason}{_advice(result.refusals)}")
        tell(f"waiting for quota: {waitable.message}")
        time.sleep(backoff.next_s())


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back while a request is in flight, so that it is known where to cancel."""
    held: list[int] = []
    handlers = {each: signal.signal(each, lambda number, _: held.append(number)) for each in _CANCELLING}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            raise Cancelled(held[0])


def _will_pass(refusal: Refusal) -> bool:
    """Whether the quota would have room for it once the team's other work has ended."""
    asked = refusal.asked.items()
    return refusal.cause is Cause.OVER_QUOTA and bool(asked) and all(n <= refusal.hard.get(key, 0) for key, n in asked)


def _advice(refusals: Sequence[Refusal]) -> str:
    if any(each.cause is Cause.NEVER_FITS and re.search("other labels|no nodes", each.message) for each in refusals):
        return f" (commands need a node that `orbit node run` has joined, which has the label {AGENT_LABEL})"
    return ""


def _tell_standing(mission: Mission, endpoint: Endpoint) -> None:
    """The work is admitted whatever comes of this, so a Constellation that is old or slow is passed over."""
    with suppress(OrbitError), connect.constellation(endpoint.address, timeout_s=5) as client:
        for work in client.queue(team=mission.team, mission=mission.name, limit=1):
            note(f"queued: {standing(work)}")


def _attend(mission: Mission, endpoint: Endpoint) -> int:
    with connect.constellation(endpoint.address, timeout_s=5) as client:
        follower, printer = LogFollower(client, CapsuleKey(*mission.key, MAIN, "0"), note), Printer()
        try:
            for piece in follower.pieces():
                printer.print(piece)
        except BrokenPipeError:  # As in `orbit run ... | head`, where a local command would end too.
            raise Cancelled(signal.SIGPIPE) from None
    capsule = follower.capsule
    if capsule is None:
        raise OrbitError(f"Mission {mission.key} was deleted")
    code = capsule.execution.exit_code if capsule.execution else None
    if code is None:
        raise OrbitError(capsule.reason)
    if code and not capsule.reason.startswith("Error"):
        note(capsule.reason + " (there is no shell, and no files are copied to the node)" * (code == _NOT_FOUND))
    return code


def _cancel(mission: Mission, endpoint: Endpoint) -> None:
    try:
        with connect.constellation(endpoint.address, timeout_s=5) as client, suppress(Refused):
            client.delete(Ref.to(mission))
    except Unreachable as error:
        later = shlex.join(
            ["orbit", "delete", "mission", mission.name, "--team", mission.team, "--constellation", endpoint.address]
        )
        raise OrbitError(f"it was not cancelled, as {error}; when that is back, run: {later}") from None
    note(f"Mission {mission.key} cancelled")
