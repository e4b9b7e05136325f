"""Changes that end the wait for runs which are stopping."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.history import span_of
from constellation.core.ledger.records import StoredStop, Write
from constellation.core.ledger.state import State
from orbit_api.model.agents import RunReport
from orbit_api.model.execution import Execution
from orbit_api.model.proposals import Effect
from orbit_api.model.reasons import Reason


@dataclass(frozen=True, slots=True)
class EndStops:
    """Records that these runs are gone. Each comes with its agent's last report on it, if any."""

    runs: Sequence[tuple[StoredStop, RunReport | None]]

    def decide(self, state: State, index: int) -> Decision:
        writes = [write for run, report in self.runs for write in _ended(state, run, report)]
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED


@dataclass(frozen=True, slots=True)
class GiveUp:
    runs: Sequence[StoredStop]

    def decide(self, state: State, index: int) -> Decision:
        return Decision(Effect.CHANGED, given_up(self.runs)) if self.runs else UNCHANGED


def given_up(runs: Iterable[StoredStop]) -> list[Write]:
    """Drops stopping runs whose agent will never report. History shows them ending when they were told to stop."""
    return [Write(each, deleted=True) for each in runs]


def _ended(state: State, run: StoredStop, report: RunReport | None) -> Iterator[Write]:
    """Updates the run's history record and its capsule with what happened after the run was told to stop."""
    was, ended = run.capsule, replace(run.ended, ended_s=state.now_s)
    execution = replace(report.execution, ready=False, usage=None, exit_code=None) if report else None
    if execution:
        started_s, ended_s = span_of(was, execution, state.now_s)
        ended = replace(
            ended,
            started_s=started_s,
            ended_s=ended_s,
            restarts=execution.restarts,
            steps=execution.steps,
            peak_cpu_milli=execution.peak_cpu_milli,
            peak_memory_bytes=execution.peak_memory_bytes,
        )
    if report and report.reason_code is Reason.DOWNLOAD_ERROR:
        ended = replace(ended, reason=f"{ended.reason}; {report.reason}")
    yield Write(run.but(ended=ended), deleted=True)
    if (capsule := state.capsule(was.key)) is None:
        return
    if capsule.finished and capsule.run == was.run:
        before, finished_at = capsule.execution or Execution(), datetime.fromtimestamp(ended.ended_s, UTC)
        execution = replace(execution or before, finished_at=finished_at, exit_code=before.exit_code)
        yield Write(capsule.but(execution=execution, ended_s=state.now_s))
    elif capsule.pending and execution and capsule.attempts > was.attempts and capsule.revision == was.revision:
        yield Write(capsule.but(attempts=was.attempts + bool(execution.started_at) + execution.restarts))
