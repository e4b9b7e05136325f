"""Sets aside a node on which jobs keep failing at once while the same work runs elsewhere, and retries it later.

A failure counts against a node only if it has a witness: another node where the same work has not failed at once, and
has since succeeded or has clearly run for longer. A broken script fails everywhere and so has no witness. A node
returns to use as soon as it has no witnesses. The state is in memory, so a restart resets the count or the wait.
"""

import itertools
import math
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from constellation.core.changes.nodes import SetAside
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.agents import RunReport
from orbit_api.model.execution import QUICK_FAILURE_S
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.reasons import Reason
from orbit_api.model.records import CapsuleState
from orbit_api.primitives.memory import BoundedDict
from orbit_api.rules.quantity import describe_duration

FAILURES_IN_A_ROW = 3
FIRST_REST_S, LONGEST_REST_S = 600.0, 4 * 3600.0
_REMEMBERED_S = 3600.0
_OUTLASTS_BY, _LEAST_OUTLASTING_S = 3, 3.0
_KEPT_FAILURES, _KEPT_NODES = 16, 64  # For each node; for each kind of work.
_JUDGED_A_TICK = 8
_LOOKED_AT = 4096  # Of a Mission's capsules.
_THE_WORKS_OWN = (Reason.DEADLINE_EXCEEDED, Reason.OOM_KILLED, Reason.EVICTED, Reason.INTERRUPTED)


class _Failure(NamedTuple):
    work: Hashable
    capsule: CapsuleKey
    at_s: float
    ran_s: float
    reason: str


@dataclass
class _Record:
    """The outcomes of one kind of work on one node."""

    ran_well_s: float = -math.inf
    failed_s: float = -math.inf


class SickNodes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._state = state = ledger.state
        self._records = BoundedDict[Hashable, dict[str, _Record]]()
        # Each node's failures since its last job that ran well. The first node is the next to be judged.
        self._failures = OrderedDict[str, deque[_Failure]]()
        self._rests_s: dict[str, float] = {}  # The last rest period of each node that has run nothing well since.
        self._aside_until_s = {name: state.now_s + FIRST_REST_S for name, node in state.nodes.items() if node.set_aside}
        ledger.follow(self._observe)

    def note_end(self, capsule: StoredCapsule, report: RunReport) -> None:
        """Records the end of a job, or of one attempt at it."""
        if self._state.agents < 2 or report.reason_code in _THE_WORKS_OWN:
            return
        now_s, node, execution = self._state.now_s, capsule.node, report.execution
        ran_s = now_s - capsule.placed_s
        if execution.started_at and execution.finished_at:
            ran_s = (execution.finished_at - execution.started_at).total_seconds()
        if (records := self._records.get(work := self._work_of(capsule))) is None:
            self._records.put(work, records := {}, 256 * _KEPT_NODES)
        record = records[node] = records.pop(node, _Record())
        if len(records) > _KEPT_NODES:
            del records[next(iter(records))]
        if report.state is CapsuleState.SUCCEEDED or ran_s >= QUICK_FAILURE_S:
            record.ran_well_s = now_s
            if node not in self._failures or capsule.placed_s >= self._failures[node][0].at_s:
                self._failures.pop(node, None)
                self._rests_s.pop(node, None)
        else:
            record.failed_s, failures = now_s, self._failures.setdefault(node, deque(maxlen=_KEPT_FAILURES))
            failures.append(_Failure(work, capsule.key, now_s, ran_s, report.reason))
            self._failures.move_to_end(node, last=False)

    def tick(self, now_s: float) -> None:
        for node in [name for name, until_s in self._aside_until_s.items() if until_s <= now_s]:
            self._ledger.propose(SetAside(node, ""))
        for node, failures in list(itertools.islice(self._failures.items(), _JUDGED_A_TICK)):
            self._failures.move_to_end(node)
            if node in self._aside_until_s:
                if not self._witnessed(node, failures):
                    self._rests_s.pop(node, None)
                    self._ledger.propose(SetAside(node, ""))
            elif now_s - failures[-1].at_s > _REMEMBERED_S:
                del self._failures[node]
            elif len(failures) >= FAILURES_IN_A_ROW:
                self._judge(node, self._witnessed(node, failures))

    def _judge(self, node: str, failures: list[_Failure]) -> None:
        """Sets the node aside if enough jobs failed there. At least half of the nodes always stay in use."""
        count = len({each.capsule for each in failures})
        if count >= FAILURES_IN_A_ROW and 2 * (len(self._aside_until_s) + 1) <= self._state.agents:
            rest_s = self._rests_s[node] = min(2 * self._rests_s.get(node, FIRST_REST_S / 2), LONGEST_REST_S)
            self._aside_until_s[node] = self._state.now_s + rest_s
            why = f"{count} jobs in a row failed at once here, and the same work runs on other nodes"
            last = f"{failures[-1].capsule.mission_key}: {failures[-1].reason}"
            self._ledger.propose(SetAside(node, f"{why}; it rests for {describe_duration(rest_s)} (last {last})"))

    def _witnessed(self, node: str, failures: deque[_Failure]) -> list[_Failure]:
        firsts = {each.work: each for each in reversed(failures)}
        longest_s = max(each.ran_s for each in failures)
        witnessed = {work for work, first in firsts.items() if self._has_witness(node, first, longest_s)}
        return [each for each in failures if each.work in witnessed]

    def _has_witness(self, node: str, first: _Failure, longest_s: float) -> bool:
        state, records = self._state, self._records.get(first.work) or {}
        doubted = {node, *(name for name, each in records.items() if state.now_s - each.failed_s < _REMEMBERED_S)}
        if any(each.ran_well_s >= first.at_s for name, each in records.items() if name not in doubted):
            return True
        placed_by_s = state.now_s - max(_OUTLASTS_BY * longest_s, _LEAST_OUTLASTING_S)
        siblings = itertools.islice(state.records_of(first.capsule.mission_key).values(), _LOOKED_AT)
        return any(
            each.placed_s <= placed_by_s
            and each.node not in doubted
            and each.node not in self._failures
            and (report := state.observed.report_on(each))
            and report.state is CapsuleState.RUNNING
            and not report.execution.exit_code
            and self._work_of(each) == first.work
            for each in siblings
            if each.holds_room
        )

    def _work_of(self, capsule: StoredCapsule) -> Hashable:
        """Returns a key for the capsule's work. A team's Missions with the same image and command share a key."""
        payloads = self._state.module_of(capsule).payloads
        return hash((capsule.team, *((each.image, each.command, each.args) for each in payloads)))

    def _observe(self, changes: Changes) -> None:
        for write in changes.nodes:
            name = write.record.name
            if write.deleted or (name in self._aside_until_s and not write.record.set_aside):
                self._aside_until_s.pop(name, None)
                self._failures.pop(name, None)
            if write.deleted:
                self._rests_s.pop(name, None)
