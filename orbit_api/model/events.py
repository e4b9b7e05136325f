"""Derives a Mission's events from its ended runs and the current state of its capsules."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orbit_api.model.history import EndedRun, RunEnd
from orbit_api.model.records import Capsule


class CapsuleEvent(NamedTuple):
    """`is_setback` marks what a user would ask about: a restart, a move or a failure."""

    at_s: float
    capsule: str
    what: str
    is_setback: bool = False


def events_of(runs: Sequence[EndedRun], capsules: Sequence[Capsule]) -> list[CapsuleEvent]:
    """The events of these runs and capsules, earliest first."""
    recorded = {(each.name, each.run) for each in runs}
    events = [event for run in runs for event in _of_run(run)]
    events += [event for each in capsules if (each.name, each.run) not in recorded for event in _of_capsule(each)]
    return sorted((each for each in dict.fromkeys(events) if each.at_s), key=lambda each: each.at_s)


def _of_run(run: EndedRun) -> Iterator[CapsuleEvent]:
    yield CapsuleEvent(run.queued_s, run.name, "queued")
    if run.node:
        yield CapsuleEvent(run.started_s or run.ended_s, run.name, f"placed on {run.node}")
    if run.restarts:
        yield CapsuleEvent(run.ended_s, run.name, _restarts(run.restarts, run.restarted_after), is_setback=True)
    what = f"back in the queue: {run.reason}" if run.end is RunEnd.REQUEUED else run.reason or run.end
    yield CapsuleEvent(run.ended_s, run.name, what, is_setback=run.end is not RunEnd.SUCCEEDED)


def _of_capsule(capsule: Capsule) -> Iterator[CapsuleEvent]:
    # The Mission's own history record covers capsules that ended without a node.
    if capsule.finished and not capsule.node:
        return
    yield CapsuleEvent(capsule.queued_s, capsule.name, "queued")
    if capsule.node:
        yield CapsuleEvent(capsule.placed_s, capsule.name, f"placed on {capsule.node}")
    if (execution := capsule.execution) and execution.restarts:
        yield CapsuleEvent(
            capsule.placed_s,
            capsule.name,
            f"since then {_restarts(execution.restarts, execution.restarted_after)}",
            True,
        )


def _restarts(count: int, after: str) -> str:
    times = "once" if count == 1 else f"{count} times"
    return f"restarted {times}" + f", {'last ' * (count > 1)}after {after}" * bool(after)
