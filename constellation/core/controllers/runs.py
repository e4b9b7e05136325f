"""Turns agents' reports into verdicts on their runs, and the ledger into orders for the agents.

A run is one placing of a capsule on a node. Of a report, only the verdicts reach the ledger.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from constellation.core.controllers.capsule_modules import module_to_run
from constellation.core.controllers.liveness import Liveness
from constellation.core.ledger.capsules import Evict, Finish
from constellation.core.ledger.gangs import EndGang
from constellation.core.ledger.holds import AccountFor
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.ledger.missions import PinImages
from constellation.core.ledger.nodes import JoinNode, Vacate
from constellation.core.observations import NodeObservation, Observations
from constellation.core.sizing.recommender import Recommender
from orbit_api.model.agents import NodeReport, Order, RunReport
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Restart
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import Capsule, CapsuleState
from orbit_api.primitives.errors import NameTaken, Overloaded, Retired
from orbit_api.primitives.frozen import Labels


class Runs:
    """The job controller. Run ids include the lineage, so a new ledger never takes an old run for its own."""

    def __init__(
        self,
        ledger: Ledger,
        identity: LedgerIdentity,
        observations: Observations,
        liveness: Liveness,
        recommender: Recommender,
    ) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._identity = identity
        self._observations = observations
        self._liveness = liveness
        self._recommender = recommender
        self._displaced: dict[str, Capsule] = {}
        self._displaced_ids: dict[CapsuleKey, str] = {}
        ledger.follow(self._observe)

    def run_id(self, capsule: Capsule) -> str:
        return self.id_of(capsule.key, capsule.run)

    def id_of(self, key: CapsuleKey, run: int) -> str:
        name = "/".join((self._identity.lineage, str(run), *key))
        return hashlib.sha256(name.encode()).hexdigest()[:20]

    def take(self, report: NodeReport, now_s: float) -> None:
        name = report.node.name
        known, last = self._state.nodes.get(name), self._observations.by_node.get(name)
        if not known and report.ledger_id == self._identity.id:
            raise Retired(f"node {name} was deleted")
        if known and known.ready and known.agent not in ("", report.node.agent):
            raise NameTaken(f"another agent is running node {name}")
        if last and last.session == report.session and report.sequence < last.sequence:
            return
        if known and known.agent not in ("", report.node.agent):
            self._hand_over(name)

        here = self.runs_on(name)
        for run in report.runs:
            if capsule := here.get(run.run_id):
                self._recommender.note(capsule, self._observations.report_on(capsule), run, now_s)
                if run.images:
                    self._ledger.propose(PinImages(capsule.mission_key, run.images))
        self._record_endings(report, here)  # First, because a node that has shrunk sheds capsules.
        self._account_for(report, here)
        if refusal := self._ledger.propose(JoinNode(report.node)).refusal:
            raise Overloaded(refusal.message)
        self._liveness.heard(name, now_s)
        self._note_observation(report, here, now_s)
        ranks = (here[run.run_id] for run in report.runs if run.ended and _is_rank(here.get(run.run_id)))
        for key in dict.fromkeys(each.mission_key for each in ranks):
            self._ledger.propose(EndGang(key, self._observations.report_on))

    def recall(self, report: NodeReport, heard_s: float) -> None:
        known = self._state.nodes.get(report.node.name)
        if known and known.agent == report.node.agent:
            self._note_observation(report, self.runs_on(known.name), heard_s)

    def orders(self, node: str, agent: str, only: Iterable[CapsuleKey] | None) -> Iterator[Order]:
        known = self._state.nodes.get(node)
        here = self._state.capsules_on(node) if known and known.agent == agent else {}
        for capsule in here.values() if only is None else filter(None, map(here.get, only)):
            admitted = self._state.missions[capsule.mission_key]
            if (module := admitted.module_of(capsule)).runs:
                images = Labels({image: admitted.images.get(image, "") for image in module.images})
                yield Order(
                    run_id=self.run_id(capsule),
                    capsule=capsule,
                    module=module_to_run(self._state, capsule, module),
                    priority=admitted.priority,
                    images=images,
                    user=admitted.verified_user_of(capsule.module, capsule.revision),
                )

    def runs_on(self, node: str) -> dict[str, Capsule]:
        return {self.run_id(capsule): capsule for capsule in self._state.capsules_on(node).values()}

    def _note_observation(self, report: NodeReport, here: dict[str, Capsule], heard_s: float) -> None:
        known = [(here[run.run_id], run) for run in report.runs if run.run_id in here and not run.unknown]
        live = [(capsule, run) for capsule, run in known if not run.ended or _is_rank(capsule)]
        observed = NodeObservation(
            heard_s=heard_s,
            session=report.session,
            sequence=report.sequence,
            runs={(capsule.key, capsule.run): run for capsule, run in live},
            usage=report.usage,
            notes=report.notes,
        )
        self._observations.note(report.node.name, observed)

    def _record_endings(self, report: NodeReport, here: dict[str, Capsule]) -> None:
        """Evictions come last, because each takes the rest of its gang along."""
        for run in report.runs:
            finished = run.state in (CapsuleState.SUCCEEDED, CapsuleState.FAILED)
            if finished and (ran := here.get(run.run_id) or self._displaced.get(run.run_id)) and not _is_rank(ran):
                execution, succeeded = (
                    replace(run.execution, ready=False, usage=None),
                    run.state is CapsuleState.SUCCEEDED,
                )
                self._ledger.propose(Finish(ran.key, succeeded, run.why, execution, ran))
        for run in report.runs:
            if run.state is CapsuleState.PENDING and run.run_id in here:
                self._ledger.propose(Evict(here[run.run_id].key, run.why))

    def _account_for(self, report: NodeReport, here: dict[str, Capsule]) -> None:
        """Silence is no answer: an agent first looks among its finished runs, and then says "unknown"."""
        doubted = {run_id: each for run_id, each in here.items() if each.unaccounted and self._state.holds(each)}
        if not doubted:
            return
        known = {run.run_id: not run.unknown for run in report.runs}
        self._ledger.propose(AccountFor([each for run_id, each in doubted.items() if known.get(run_id)]))
        for run_id, capsule in doubted.items():
            if not known.get(run_id, True):
                self._ledger.propose(Evict(capsule.key, Why(Reason.INTERRUPTED, "its agent has no record of the run")))

    def _hand_over(self, node: str) -> None:
        def once_only() -> list[Capsule]:
            here = self._state.capsules_on(node).values()
            known = [each for each in here if not each.unaccounted]
            return [c for c in known if (module := self._state.module_of(c)).runs and module.restart is Restart.NEVER]

        why = Why(Reason.INTERRUPTED, f"Interrupted: node {node} has a new agent, which knows nothing of this run")
        interrupted = RunReport(run_id="", state=CapsuleState.FAILED).because(why)

        def report_on(capsule: Capsule) -> RunReport | None:
            return interrupted if capsule.node == node else self._observations.report_on(capsule)

        for capsule in once_only():
            if _is_rank(capsule):
                self._ledger.propose(EndGang(capsule.mission_key, report_on))
            else:
                self._ledger.propose(Finish(capsule.key, succeeded=False, why=why))
        self._ledger.propose(Vacate(node))

    def _observe(self, entry: Entry) -> None:
        """A job that was taken off its node may yet turn out to have finished there, until it is placed again."""
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            if not isinstance(before, Capsule) or not isinstance(now := event.record, Capsule):
                continue
            waits = now.pending and not event.deleted and now.revision == before.revision
            if before.key in self._displaced_ids and not waits:
                del self._displaced[self._displaced_ids.pop(before.key)]
            if waits and before.holds_room and self._state.module_of(now).is_job:
                self._displaced_ids[before.key] = self.run_id(before)
                self._displaced[self.run_id(before)] = before


def _is_rank(capsule: Capsule | None) -> bool:
    """Whether it is placed as part of a distributed job, whose verdicts are passed together."""
    return capsule is not None and bool(capsule.port)
