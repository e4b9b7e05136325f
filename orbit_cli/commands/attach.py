"""Takes one command through the fleet: submits it, waits out its team's quota, and follows it to its exit code."""

import re
import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from orbit_api.backoff import Backoff
from orbit_api.clients.constellation import ConstellationClient
from orbit_api.errors import OrbitError, TransferFailed, Unreachable
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import MAIN, Mission
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.proposals import Cause, Kind, Ref, Refusal, Refused
from orbit_api.model.records import Capsule
from orbit_api.submission.client_state import ClientState, ClientStateError, Endpoint
from orbit_api.submission.discovery import Discovery
from orbit_api.submission.follower import Follower, Tail
from orbit_api.submission.submit import submit
from orbit_api.submission.terms import SubmitTerms
from orbit_cli.commands.exits import Cancelled, on_signals
from orbit_cli.commands.keyboard import InputSender
from orbit_cli.display.log_printer import Printer
from orbit_cli.display.output import note
from orbit_cli.display.queue import standing
from orbit_cli.flags import connect

_NOT_FOUND = 127
_CANCELLING = (signal.SIGINT, signal.SIGTERM)


def check_unused(mission: Mission, discovery: Discovery) -> None:
    """Each Constellation refuses a name that it has, but another would take it."""
    found = discovery.ask_each(lambda client: client.snapshot(Kind.MISSION, team=mission.team, mission=mission.name))
    for endpoint, snapshot in found.items():
        if snapshot.missions:
            raise OrbitError(f"{Ref.to(mission)} is already in {endpoint}; delete it, or choose another --name")


def run(mission: Mission, terms: SubmitTerms, *, detach: bool) -> int:
    """Returns the code to exit with. Ctrl-C and SIGTERM cancel it, as does losing a terminal that it reads."""
    on_signals(*_CANCELLING, *[signal.SIGHUP] * mission.modules[0].payloads[0].stdin)
    placed: list[Endpoint] = []
    try:
        _submit(mission, replace(terms, forget=True, if_version=0), placed)
        note(f"Mission {mission.key} -> {placed[0].name}")
        _check_secrets(mission, placed[0])
        _tell_standing(mission, placed[0])
        return 0 if detach else _attend(mission, placed[0])
    except Cancelled as cancelled:
        on_signals(*_CANCELLING, raising=False)
        for endpoint in placed:
            _cancel(mission, endpoint)
        return cancelled.code


def _submit(mission: Mission, terms: SubmitTerms, placed: list[Endpoint]) -> None:
    tell, backoff = cache(note), Backoff(0.25, 5.0)
    while True:
        with _uninterrupted(terms):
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
def _uninterrupted(terms: SubmitTerms) -> Iterator[None]:
    """Holds Ctrl-C back while a request is in flight, so that it is known where to cancel. An upload it stops."""
    held: list[int] = []

    def stop_if_asked(_: int) -> None:
        if held:
            raise TransferFailed("it was cancelled")

    for upload in terms.uploads:
        upload.on_part = stop_if_asked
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


def _check_secrets(mission: Mission, endpoint: Endpoint) -> None:
    """The capsule would wait for one that is missing, and a name that was just typed is more likely wrong."""
    if not (payload := mission.modules[0].payloads[0]).uses_secrets:
        return
    with connect.constellation(endpoint.address, timeout_s=5) as client:
        keys = {each.name: each.data for each in client.snapshot(Kind.SECRET, team=mission.team).secrets}
    for ref in (*payload.env_from, *payload.mounts):
        if ref.secret not in keys or ref.key not in ("", *keys[ref.secret]):
            _cancel(mission, endpoint)
            lacks = f"has no key {ref.key}" if ref.secret in keys else f"is not in {endpoint.name}"
            raise OrbitError(f"{ref} of team {mission.team} {lacks} (see `orbit secret set`)")


def _attend(mission: Mission, endpoint: Endpoint) -> int:
    with connect.constellation(endpoint.address, timeout_s=5) as client:
        tail = _follow(client, mission, endpoint)
    capsule, module = tail.capsule, mission.modules[0]
    code = capsule.execution.exit_code if capsule.execution else None
    if code is None:
        raise OrbitError(capsule.reason)
    if (code and not capsule.reason.startswith("Error")) or "warning: " in capsule.reason:
        note(
            capsule.reason
            + " (there is no shell; --upload sends a folder)" * (code == _NOT_FOUND and not module.upload)
        )
    if module.downloads and not capsule.reason.startswith("DownloadError"):
        _download(capsule, module.downloads, endpoint, must_exist=not code)
    if tail.cursor.has_missed or tail.is_cut_short:
        raise OrbitError(f"some of its output was lost; it exited with code {code}")
    return code


def _follow(client: ConstellationClient, mission: Mission, endpoint: Endpoint) -> Tail:
    key, payload = CapsuleKey(*mission.key, MAIN, "0"), mission.modules[0].payloads[0]
    follower = Follower(client, mission.key, note, lambda each: each.key == key, consumes=True)
    sender, printer = InputSender(client, reads=True, tty=payload.tty), Printer(has_terminal=payload.tty)

    def aim_input() -> None:
        sender.capsule = follower.tails[key].capsule if follower.tails else None
        if sender.is_lost:
            _cancel(mission, endpoint)
            raise OrbitError("it was started again, and its standard input cannot be read a second time")

    follower.on_look = aim_input
    try:
        with sender if payload.stdin else nullcontext():
            for _, piece in follower.pieces():
                printer.print(piece)
    except BrokenPipeError:  # As in `orbit run ... | head`, where a local command would end too.
        raise Cancelled(signal.SIGPIPE) from None
    if not follower.tails:
        raise OrbitError(f"Mission {mission.key} was deleted")
    return follower.tails[key]


def _download(capsule: Capsule, paths: Sequence[str], endpoint: Endpoint, *, must_exist: bool) -> None:
    on_signals(*_CANCELLING, raising=False)  # The job is over, and its results are worth keeping.
    try:
        with connect.constellation(endpoint.address, timeout_s=60) as client:
            missing = client.capsules.download(capsule, {each: each for each in paths})
    except OrbitError as error:
        raise OrbitError(f"{error}; `orbit cp {capsule.mission}` tries the download again") from None
    later = f"`orbit cp {capsule.mission}:PATH` copies any one path"
    for link in (each for each in map(Path, paths) if each.is_symlink() and not each.exists()):
        note(f"warning: {link} is a link to {link.readlink()}, which was not downloaded ({later})")
    if missing and must_exist:
        raise OrbitError(f"it succeeded, and left no {' or '.join(map(repr, missing))} to download ({later})")
    if missing:
        note(f"warning: it left no {' or '.join(map(repr, missing))} to download")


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
