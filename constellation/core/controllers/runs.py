"""Turns agents' reports into the results of their runs, and the ledger into orders for the agents.

A run is one placement of a capsule on a node. Only the results in a report are written to the ledger.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from constellation.core.changes.capsules import Evict, Finish, RetryElsewhere
from constellation.core.changes.gangs import EndGang, failing
from constellation.core.changes.holds import AccountFor, AccountForNode
from constellation.core.changes.missions import PinImages
from constellation.core.changes.nodes import JoinNode, Vacate
from constellation.core.changes.stops import EndStops, GiveUp
from constellation.core.controllers.capsule_modules import module_to_run, nodes_of
from constellation.core.controllers.liveness import Liveness
from constellation.core.controllers.sick_nodes import SickNodes
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.observations import NodeObservation
from constellation.core.ledger.records import StoredCapsule
from constellation.core.sizing.recommender import Recommender
from orbit_api.model.agents import NodeReport, Order, RunReport
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Restart
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, NameTaken, Overloaded, Retired
from orbit_api.primitives.frozen import Labels

_MOST_MOVES = 3
_REJOINING_S = 3.0  # An agent that has lost its Constellation retries about once a second.


class Runs:
    """The job controller. Run ids include the lineage, so a new ledger never mistakes an old run for its own."""

    def __init__(
        self,
        ledger: Ledger,
        identity: LedgerIdentity,
        liveness: Liveness,
        recommender: Recommender,
        sick_nodes: SickNodes,
        has_other_node: Callable[[StoredCapsule], bool],
    ) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._identity = identity
        self._observations = ledger.state.observed
        self._liveness = liveness
        self._recommender = recommender
        self._sick_nodes = sick_nodes
        self._has_other_node = has_other_node
        self._displaced: dict[str, StoredCapsule] = {}
        self._displaced_ids: dict[CapsuleKey, str] = {}
        for capsule in filter(_was_given_up, self._state.all_records() if self._state.unready_nodes else ()):
            self._note_displaced(capsule)
        for ran in (each.capsule for each in self._state.stopping.all()):
            if (now := self._state.capsule(ran.key)) and _is_open(now) and now.reason and now.revision == ran.revision:
                self._note_displaced(ran)
        ledger.follow(self._observe)

    def run_id(self, capsule: StoredCapsule) -> str:
        return self.id_of(capsule.key, capsule.run)

    def id_of(self, key: CapsuleKey, run: int) -> str:
        return _id_of(self._identity.lineage, key, run)

    def take(self, report: NodeReport, now_s: float) -> None:
        name = report.node.name
        known, last = self._state.nodes.get(name), self._observations.by_node.get(name)
        self._end_stops(report)
        if not known and (report.retired or report.ledger_id == self._identity.id):
            raise Retired(f"node {name} was deleted")
        if known and known.ready and known.agent not in ("", report.node.agent):
            raise NameTaken(f"another agent is running node {name}")
        if last and last.session == report.session and report.sequence < last.sequence:
            return
        if report.unchanged and not (last and (last.session, last.sequence + 1) == (report.session, report.sequence)):
            raise InvalidInput("it builds on an earlier report that this Constellation did not receive", "unchanged")
        if known and known.agent not in ("", report.node.agent):
            self._hand_over(name)

        here = self._runs_on(name)
        self._learn_from(report, here, now_s)
        self._record_endings(report, here)  # First, because a node that has shrunk sheds capsules.
        self._account_for(report, here)
        if refusal := self._ledger.propose(JoinNode(report.node)).refusal:
            raise Overloaded(refusal.message)
        self._account_for_node(report, is_new=not known)
        self._liveness.heard(name, now_s)
        self._note_observation(report, here, now_s)
        ranks = (here[run.run_id] for run in report.runs if run.ended and _is_rank(here.get(run.run_id)))
        for key in dict.fromkeys(each.mission_key for each in ranks):
            self._ledger.propose(EndGang(key))

    def recall(self, report: NodeReport, heard_s: float) -> None:
        known = self._state.nodes.get(report.node.name)
        if known and known.agent == report.node.agent:
            self._note_observation(report, self._runs_on(known.name), heard_s)

    def orders(self, node: str, agent: str, only: Iterable[CapsuleKey] | None) -> Iterator[Order]:
        known = self._state.nodes.get(node)
        here = self._state.capsules_on(node) if known and known.agent == agent else {}
        for capsule in here.values() if only is None else filter(None, map(here.get, only)):
            admitted = self._state.missions[capsule.mission_key]
            if (module := admitted.module_of(capsule)).runs:
                images = Labels({image: admitted.images.get(image, "") for image in module.images})
                yield Order(
                    run_id=self.run_id(capsule),
                    capsule=capsule.public(),
                    module=module_to_run(self._state, capsule, module, self._identity.name),
                    priority=admitted.priority,
                    images=images,
                    user=admitted.runs_for(capsule),
                    job_id=admitted.id_of(capsule) if module.is_job else 0,
                    nodes=nodes_of(self._state, capsule) if module.allocation else (),
                    may_retry_elsewhere=self._may_retry_elsewhere(capsule),
                )

    def _may_retry_elsewhere(self, capsule: StoredCapsule) -> bool:
        """Whether a failed job may retry on another node.

        After a few nodes the job itself is at fault, and further retries wait out their backoff on the same node.
        """
        admitted, module = self._state.missions[capsule.mission_key], self._state.module_of(capsule)
        is_alone = not admitted.template.gang and not module.payloads[1:] and module.restart is Restart.ON_FAILURE
        return (
            is_alone
            and self._state.agents > 1
            and len(capsule.failed_on) < _MOST_MOVES
            and self._has_other_node(capsule)
        )

    def _runs_on(self, node: str) -> dict[str, StoredCapsule]:
        return {self.run_id(capsule): capsule for capsule in self._state.capsules_on(node).values()}

    def run_known_on(self, node: str, run_id: str) -> StoredCapsule | None:
        here = (*self._state.capsules_on(node).values(), *(each.capsule for each in self._state.stopping.on(node)))
        found = next((each for each in here if self.run_id(each) == run_id), None) or self._displaced.get(run_id)
        return found if found and found.node == node else None

    def _note_observation(self, report: NodeReport, here: dict[str, StoredCapsule], heard_s: float) -> None:
        here = here | {self.run_id(each.capsule): each.capsule for each in self._state.stopping.on(report.node.name)}
        known = [(here[run.run_id], run) for run in report.runs if run.run_id in here and not run.unknown]
        live = [(capsule, run) for capsule, run in known if not run.ended or _is_rank(capsule)]
        last = self._observations.by_node.get(report.node.name)
        as_before = [
            (capsule, run, last.told_of_s(capsule))
            for capsule in filter(None, map(here.get, report.unchanged))
            if last and (run := last.runs.get((capsule.key, capsule.run)))
        ]
        observed = NodeObservation(
            heard_s=heard_s,
            session=report.session,
            sequence=report.sequence,
            runs={(capsule.key, capsule.run): run for capsule, run in (*(each[:2] for each in as_before), *live)},
            told_s={(capsule.key, capsule.run): told_s for capsule, _, told_s in as_before},
            usage=report.usage,
            notes=report.notes,
        )
        self._observations.note(report.node.name, observed)

    def _learn_from(self, report: NodeReport, here: dict[str, StoredCapsule], now_s: float) -> None:
        for run in report.runs:
            if capsule := here.get(run.run_id):
                self._recommender.note(capsule, self._observations.report_on(capsule), run, now_s)
                if run.images:
                    self._ledger.propose(PinImages(capsule.mission_key, run.images))

    def _end_stops(self, report: NodeReport) -> None:
        """Ends the stopping runs that are gone.

        A run that the report omits counts as gone only once the agent has received the orders that left it out.
        """
        if not (stopping := self._state.stopping.on(report.node.name)):
            return
        listed, gone = {run.run_id: run for run in report.runs}, []
        obeyed_index = report.obeyed.index if report.obeyed.ledger_id == self._identity.id else 0
        for run in (each for each in stopping if each.agent == report.node.agent):
            seen = listed.get(run_id := self.run_id(run.capsule))
            is_left_out = (report.retired or obeyed_index >= run.index) and run_id not in report.unchanged
            # An agent of another protocol is not trusted to list what it is stopping.
            is_certain = not (report.node.needs_upgrade and run.outlasts_loss) or self._state.now_s >= run.due_s
            if seen.ended if seen else is_left_out and is_certain:
                gone.append((run, seen))
        self._ledger.propose(EndStops(gone))
        strays = [each for each in stopping if each.agent != report.node.agent and self._state.now_s >= each.due_s]
        if (node := self._state.nodes.get(report.node.name)) and node.agent == report.node.agent:
            self._ledger.propose(GiveUp(strays))  # The node was deleted, and has come back with a new agent.

    def _record_endings(self, report: NodeReport, here: dict[str, StoredCapsule]) -> None:
        """Records the results in a report. Evictions come last, because each also evicts the rest of its gang."""
        for run in report.runs:
            if (
                run.has_verdict
                and (ran := here.get(run.run_id) or self._displaced.get(run.run_id))
                and not _is_rank(ran)
            ):
                execution, succeeded = (
                    replace(
                        run.execution, ready=False, usage=None, restarts=run.execution.restarts + ran.earlier_restarts
                    ),
                    run.state is CapsuleState.SUCCEEDED,
                )
                if self._state.holds(ran):
                    self._sick_nodes.note_end(ran, run)
                self._ledger.propose(Finish(ran.key, succeeded, run.why, execution, ran))
        for run in report.runs:
            if run.state is CapsuleState.PENDING and run.run_id in here:
                self._ledger.propose(Evict(here[run.run_id].key, run.why))
            elif run.reason_code is Reason.RETRYING and not run.ended and (ran := here.get(run.run_id)):
                self._retry_elsewhere(ran, run)

    def _retry_elsewhere(self, ran: StoredCapsule, run: RunReport) -> None:
        if self._state.holds(ran) and self._may_retry_elsewhere(ran):
            self._sick_nodes.note_end(ran, run)
            why = run.why.reworded(f"{run.reason}, on node {ran.node}"[: limits.REASON_LENGTH])
            self._ledger.propose(RetryElsewhere(ran, run.execution.restarts, why))

    def _account_for(self, report: NodeReport, here: dict[str, StoredCapsule]) -> None:
        """After a restore, confirms the unaccounted runs that the agent has, and evicts those it reports as unknown.

        Omitting a run proves nothing, because an agent first searches its finished runs and then reports "unknown".
        Reports from before the agent had this ledger's orders are ignored, because the old ledger may have stopped the
        run since.
        """
        doubted = {run_id: each for run_id, each in here.items() if each.unaccounted and self._state.holds(each)}
        if not doubted or report.obeyed.ledger_id != self._identity.id:
            return
        known = {run.run_id: not run.unknown for run in report.runs if run.state is not CapsuleState.STOPPING}
        self._ledger.propose(AccountFor([each for run_id, each in doubted.items() if known.get(run_id)]))
        for run_id, capsule in doubted.items():
            if not known.get(run_id, True):
                self._ledger.propose(Evict(capsule.key, Why(Reason.INTERRUPTED, "its agent has no record of the run")))

    def _account_for_node(self, report: NodeReport, *, is_new: bool) -> None:
        """After a restore, records whether a node runs work that this ledger does not know.

        No node is cleared for the first few seconds, so that nodes that joined after the backup have time to report.
        """
        name, obeyed = report.node.name, report.obeyed
        if report.unchanged or (not is_new and name not in self._state.restored_nodes):
            return
        has_strays = not all(each.ended or self.run_known_on(name, each.run_id) for each in report.runs)
        is_early = self._state.now_s - self._observations.started_s < _REJOINING_S
        if is_new and has_strays and obeyed.lineage == self._identity.lineage:
            self._ledger.propose(AccountForNode(name, is_in_doubt=True))
        elif not (is_new or has_strays or is_early) and obeyed.ledger_id == self._identity.id:
            self._ledger.propose(AccountForNode(name))

    def _hand_over(self, node: str) -> None:
        why = Why(Reason.INTERRUPTED, f"Interrupted: node {node} has a new agent, which knows nothing of this run")
        for capsule in list(self._state.capsules_on(node).values()):
            if self._state.holds(capsule) and not capsule.unaccounted and self._state.module_of(capsule).outlasts_loss:
                self._ledger.propose(failing(capsule, why, is_gone=True))
        self._ledger.propose(Vacate(node))

    def _observe(self, changes: Changes) -> None:
        """Tracks jobs that were taken off their node or given up as lost, which may yet turn out to have finished."""
        for write in changes.capsules:
            if (before := write.before) is None or not (self._displaced_ids or before.node):
                continue
            now = write.record
            is_open = _is_open(now) and not write.deleted and now.revision == before.revision
            if before.key in self._displaced_ids and not is_open:
                del self._displaced[self._displaced_ids.pop(before.key)]
            if is_open and before.holds_room and self._state.module_of(now).is_job:
                self._note_displaced(before)

    def _note_displaced(self, ran: StoredCapsule) -> None:
        self._displaced_ids[ran.key] = self.run_id(ran)
        self._displaced[self.run_id(ran)] = ran


@lru_cache(16384)
def _id_of(lineage: str, key: CapsuleKey, run: int) -> str:
    return hashlib.sha256("/".join((lineage, str(run), *key)).encode()).hexdigest()[:20]


def _is_open(capsule: StoredCapsule) -> bool:
    """Whether the result of the capsule's last run would still count. A requested requeue reruns it regardless."""
    return (capsule.pending and capsule.reason_code is not Reason.REQUEUED) or _was_given_up(capsule)


def _was_given_up(capsule: StoredCapsule) -> bool:
    return capsule.reason_code is Reason.NODE_LOST and capsule.finished


def _is_rank(capsule: StoredCapsule | None) -> bool:
    """Whether the capsule is a placed rank of a distributed job, whose ranks' results are recorded together."""
    return capsule is not None and bool(capsule.port)
