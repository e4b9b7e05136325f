"""Takes one command through the fleet: submits it, waits out its team's quota, and follows it to its exit code."""

import shlex
import signal
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.follow import Follower
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.login import login_name
from orbit_api.client.moves.locate import change_where_it_is, delete_mission, follow
from orbit_api.client.moves.rebalance import move_one
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_one
from orbit_api.client.submit.missions import submit_new
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.client.submit.terms import SubmitTerms
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import MAIN, Mission, Module
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.proposals import Cause, Kind, Ref, Refusal, Refused
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule
from orbit_api.model.status import MissionState, MissionStatus
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError, TransferFailed, Unreachable, Unsupported
from orbit_cli.commands.keyboard import InputSender
from orbit_cli.commands.signals import Cancelled, Signals
from orbit_cli.display.logs import Printers, prefix_for
from orbit_cli.display.missions import next_run
from orbit_cli.display.output import note
from orbit_cli.display.queue import standing
from orbit_cli.flags import connect

_NOT_FOUND = 127
_MOVE_EVERY_S = 2.0


def check_unused(mission: Mission, discovery: Discovery) -> None:
    """Each cluster refuses a name that it has, but another would take it."""
    found = discovery.ask_all(lambda client: client.snapshot(Kind.MISSION, team=mission.team, mission=mission.name))
    for endpoint, snapshot in found.items():
        if snapshot.missions:
            raise OrbitError(f"{Ref.to(mission)} is already in {endpoint}; delete it, or choose another --name")


def beside_dependencies(mission: Mission, terms: SubmitTerms, discovery: Discovery) -> SubmitTerms:
    """A chain stays in one Constellation."""
    homes = {find_one(discovery, Ref(Kind.MISSION, name, mission.team)): name for name in mission.dependencies}
    if len(homes) > 1:
        where = ", and ".join(f"{name} is in {endpoint.name}" for endpoint, name in homes.items())
        raise OrbitError(f"a chain stays in one Constellation, but {where}")
    return replace(terms, constellations=[each.address for each in homes], only_named=True)


def run(mission: Mission, terms: SubmitTerms, *, detach: bool) -> int:
    """Returns the code to exit with. Ctrl-C and SIGTERM cancel it, as does losing a terminal that it reads."""
    placed: list[Endpoint] = []
    printers = _printers_for(module := mission.modules[0])
    try:
        with Signals(signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * module.payloads[0].stdin) as signals:
            _submit(mission, terms, placed, signals, detach=detach)
            note(f"Mission {mission.key} -> {placed[0].name}")
            _check_secrets(mission, placed[0])
            _tell_standing(mission, placed[0])
            if detach:
                return 0
            with connect.cluster(placed[0].address, timeout_s=5) as client:
                follower = _follow(client, mission, placed[0], terms, signals, printers)
    except Cancelled as cancelled:
        for endpoint in placed:
            _cancel(mission, endpoint)
        return cancelled.code
    finally:
        with suppress(BrokenPipeError):  # Only now: it may block, which must not keep the work from being cancelled.
            printers.close()
    return _conclude(mission, placed[0], follower)  # The job is over, and a signal no longer deletes its results.


def _submit(mission: Mission, terms: SubmitTerms, placed: list[Endpoint], signals: Signals, *, detach: bool) -> None:
    """Detached work waits for its quota in the Constellation, if that can. Other work waits here, for any.

    A signal stops an upload, but not a request in flight, so that it is known where to cancel.
    """

    def stop_if_asked(_: int) -> None:
        if signals.received:
            raise TransferFailed("it was cancelled")

    for upload in terms.uploads:
        upload.on_part = stop_if_asked
    tell, backoff = cache(note), Backoff(0.25, 5.0)
    while True:
        result = submit_new(mission, terms, tell)
        if detach and result.failure and not (terms.now or result.address) and any(map(_will_pass, result.refusals)):
            deferred = submit_new(replace(mission, waits_for_quota=True), terms, lambda _: None)
            result = deferred if deferred.address else result
        if result.address:  # Even if the outcome is unknown.
            placed.append(Endpoint(result.constellation, result.address))
        signals.check()
        if not result.failure:
            return
        waitable = next(filter(_will_pass, result.refusals), None)
        if waitable is None or terms.now or placed:
            raise OrbitError(f"Mission {mission.key}: {result.reason}{_advice(result.refusals)}")
        tell(f"waiting for quota: {waitable.message}")
        with signals.cutting_in():
            time.sleep(backoff.next_s())


def _will_pass(refusal: Refusal) -> bool:
    """Whether the quota would have room for it once the team's other work has ended."""
    asked = refusal.asked.items()
    return refusal.cause is Cause.OVER_QUOTA and bool(asked) and all(n <= refusal.hard.get(key, 0) for key, n in asked)


def _advice(refusals: Sequence[Refusal]) -> str:
    if any(each.cause is Cause.NEVER_FITS and each.reason_code is Reason.NO_MATCHING_NODE for each in refusals):
        return f" (commands need a node that `orbit node run` has joined, which has the label {AGENT_LABEL})"
    return ""


def _tell_standing(mission: Mission, endpoint: Endpoint) -> None:
    """The work is admitted whatever comes of this, so a cluster that is slow or has no queue to read is passed over."""
    if mission.schedule:
        note(f"its first run is at {next_run(mission)}")
    with suppress(OrbitError), connect.constellation(endpoint.address, timeout_s=5) as client:
        queued = client.queue(team=mission.team, mission=mission.name, limit=1)
        status = MissionReader(client, mission.key).status() if queued and mission.modules[0].array else None
        for work in queued if not status or status.pending == status.total else ():
            note(f"queued: {standing(work) if work.position and not mission.held else work.reason}")


def _check_secrets(mission: Mission, endpoint: Endpoint) -> None:
    """The capsule would wait for one that is missing, and a name that was just typed is more likely wrong."""
    if endpoint.external or not (payload := mission.modules[0].payloads[0]).uses_secrets:
        return
    with connect.constellation(endpoint.address, timeout_s=5) as client:
        keys = {each.name: each.data for each in client.snapshot(Kind.SECRET, team=mission.team).secrets}
    for ref in (*payload.env_from, *payload.mounts):
        if ref.secret not in keys or ref.key not in ("", *keys[ref.secret]):
            _cancel(mission, endpoint)
            lacks = f"has no key {ref.key}" if ref.secret in keys else f"is not in {endpoint.name}"
            raise OrbitError(f"{ref} of team {mission.team} {lacks} (see `orbit secret set`)")


def _conclude(mission: Mission, endpoint: Endpoint, follower: Follower) -> int:
    if (status := follower.status) is None:
        raise OrbitError(f"Mission {mission.key} was deleted")
    code, module = status.exit_code, mission.modules[0]
    if status.admitted.stop_reason or (code is None and not module.array):
        raise OrbitError(status.reason)
    code = 1 if code is None else code
    warning = next((each.reason for each in status.capsules if each.execution and each.execution.has_warnings), "")
    is_plain_exit = status.reason_code is Reason.ERROR and len(status.capsules) == 1 and not module.array
    if (said := status.reason or warning) and (warning or not is_plain_exit):
        note(said + " (there is no shell; --upload sends a folder)" * (code == _NOT_FOUND and not module.upload))
    if module.downloads:
        _download_all(status, endpoint)
    if follower.has_missed or follower.was_cut_short:
        raise OrbitError(f"some of its output was lost; it exited with code {code}")
    return code


def _printers_for(module: Module) -> Printers:
    is_alone = not module.array and not module.distributed
    return Printers(lambda each: "" if is_alone else prefix_for(module, each), has_terminal=module.payloads[0].tty)


def _follow(
    client: ClusterClient,
    mission: Mission,
    endpoint: Endpoint,
    terms: SubmitTerms,
    signals: Signals,
    printers: Printers,
) -> Follower:
    module, key = mission.modules[0], CapsuleKey(*mission.key, MAIN, "0")
    payload, follower = module.payloads[0], Follower(client, mission.key, note, consumes=True)
    sender = InputSender(client, reads=True, tty=payload.tty) if isinstance(client, ConstellationClient) else None
    tell, move_s = cache(note), 0.0

    def on_look() -> None:
        nonlocal move_s
        if not sender or not isinstance(follower.client, ConstellationClient):
            return
        if terms.planes and follower.status and follower.status.admitted.may_move and time.monotonic() >= move_s:
            move_one(follower.client, mission.key, terms.planes, terms.dialer, tell)
            move_s = time.monotonic() + _MOVE_EVERY_S
        sender.client = follower.client
        sender.capsule = follower.tails[key].capsule if key in follower.tails else None
        if sender.is_lost:
            _cancel(mission, endpoint)
            raise OrbitError("it was started again, and its standard input cannot be read a second time")

    follower.on_look = on_look
    try:
        with sender if sender and payload.stdin else nullcontext():
            for capsule, piece in follower.pieces(signals.check):
                with signals.cutting_in():
                    printers.print(capsule, piece)
    except BrokenPipeError:  # As in `orbit run ... | head`, where a local command would end too.
        raise Cancelled(signal.SIGPIPE) from None
    return follower


def _download_all(status: MissionStatus, endpoint: Endpoint) -> None:
    """Of several capsules, each gets a folder of its name. In a distributed job it is enough that one left a path."""
    module, name = status.admitted.modules[0], status.admitted.mission.name
    paths, missing = {each: each for each in module.downloads}, dict[Capsule, list[str]]()
    later = f"`orbit cp {name}:PATH` copies any one path"
    try:
        with connect.constellation(endpoint.address, timeout_s=60) as client:
            reader = MissionReader(home := follow(client, status.admitted.key)[0], status.admitted.key)
            for capsule in filter(_has_results, reader.capsules(reader.status() or status)):
                folder = Path("." if status.total == 1 else capsule.name)
                missing[capsule] = home.capsules.download(capsule, paths, folder)
                for link in (link for each in paths if (link := folder / each).is_symlink() and not link.exists()):
                    note(f"warning: {link} is a link to {link.readlink()}, which was not downloaded ({later})")
    except OrbitError as error:
        raise OrbitError(f"{error}; `orbit cp {name}` tries the download again") from None
    if module.distributed:
        nowhere = [path for path in paths if all(path in each for each in missing.values())]
        missing = dict.fromkeys(list(missing)[:1], nowhere)
    for capsule, lacks in (each for each in missing.items() if each[1]):
        who, what = capsule.name if module.array else "it", " or ".join(map(repr, lacks))
        if status.state is MissionState.SUCCEEDED:
            raise OrbitError(f"{who} succeeded, and left no {what} to download ({later})")
        note(f"warning: {who} left no {what} to download")


def _has_results(capsule: Capsule) -> bool:
    execution = capsule.execution
    ran = execution and execution.started_at and execution.exit_code is not None
    return bool(ran) and capsule.reason_code is not Reason.DOWNLOAD_ERROR


def _cancel(mission: Mission, endpoint: Endpoint) -> None:
    try:
        with connect.cluster(endpoint.address, timeout_s=5) as client, suppress(Refused):
            with suppress(Unsupported):  # So that history says who it was.
                change_where_it_is(
                    client, mission.key, lambda at: at.cancel(mission.name, team=mission.team, user=login_name())
                )
            delete_mission(client, mission.key)
    except Unreachable as error:
        where = [] if endpoint.external else ["--constellation", endpoint.address]
        later = shlex.join(["orbit", "delete", "mission", mission.name, "--team", mission.team, *where])
        raise OrbitError(f"it was not cancelled, as {error}; when that is back, run: {later}") from None
    note(f"Mission {mission.key} cancelled")
