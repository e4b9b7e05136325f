"""The status of services: what their rollouts wait for, and where they can be reached."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from constellation.core.changes.readiness import Readiness, is_ready, readiness_of
from constellation.core.changes.rollout import Replicas
from constellation.core.components import Components
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.scheduler.explain.reasons import Reasons
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.services import RolloutStatus, ServiceEndpoint
from orbit_api.model.status import why_deferred
from orbit_api.primitives.errors import Overloaded


@dataclass(frozen=True, kw_only=True)
class EndpointFilter:
    """Filters for the endpoint list. An empty field matches everything."""

    team: str = ""
    mission: str = ""
    port_name: str = ""


def endpoints(parts: Components, wanted: EndpointFilter) -> Iterator[ServiceEndpoint | None]:
    """Yields the endpoints of ready replicas. None marks a point at which the caller may pause.

    It raises Overloaded rather than leave out capsules that may be ready. While most nodes are silent at once, their
    last reports are trusted, because the fault is more likely the Constellation's.
    """
    state, observations = parts.state, parts.state.observed
    trusts_silent = parts.liveness.holding_back
    for key in {key for by_node in state.ports.values() for key in by_node.values()}:
        yield None
        capsule = state.capsule(key) if wanted.team in ("", key.team) and wanted.mission in ("", key.mission) else None
        if not capsule or not capsule.holds_room or not (node := state.nodes[capsule.node]).agent:
            continue
        if not node.ready and not trusts_silent:
            continue
        if node.name not in observations.by_node:
            raise Overloaded(f"node {node.name} has not reported since the Constellation started; try again shortly")
        if (report := observations.report_on(capsule)) and report.execution.ready:
            for port, number in zip(state.module_of(capsule).ports, capsule.ports, strict=False):
                if wanted.port_name in ("", port.name):
                    yield ServiceEndpoint(
                        team=key.team,
                        mission=key.mission,
                        module=key.module,
                        port_name=port.name,
                        capsule=capsule.name,
                        node=node.name,
                        host=node.address or node.name,
                        port=number,
                    )


def rollout_statuses(parts: Components, admitted: StoredMission) -> Iterator[RolloutStatus]:
    for module in (each for each in admitted.modules if not each.is_job):
        replicas = Replicas(parts.state, admitted, module.name, parts.rollouts.tallies)
        is_complete = not (replicas.old or replicas.unavailable) and replicas.available >= replicas.wanted
        is_late = _stalled_s(parts, admitted, replicas) > module.rollout.progress_deadline_s
        why = Why() if is_complete else _waiting_for(parts, admitted, replicas)
        yield RolloutStatus(
            module=module.name,
            version=admitted.current_version.number,
            replicas=replicas.wanted,
            updated=len(replicas.new),
            available=replicas.available,
            old=len(replicas.old),
            waiting_for=why.text,
            waiting_code=why.code,
            has_failed=not is_complete and (is_late or bool(admitted.stop_reason)),
        )


def _waiting_for(parts: Components, admitted: StoredMission, replicas: Replicas) -> Why:
    name = replicas.module.name
    counts = f"{sum(map(partial(is_ready, parts.state), replicas.new))} of {len(replicas.new)} new capsules are ready"
    counts += f", {len(replicas.old)} old remain" * bool(replicas.old)
    budgets = replicas.disruptions.shared_budgets(admitted.key, replicas.module) if replicas.old else ()
    quota = parts.rollouts.under_way.get(admitted.key, {}).get(name)
    worst = min(replicas.unavailable, key=partial(readiness_of, parts.state), default=None)
    trouble = _trouble_with(parts, worst, replicas.module.available_after_s) if worst else Why()
    possible = (
        admitted.why_stopped or why_deferred(admitted.public()),
        Why(Reason.NODE_SILENT, "paused until the nodes' agents report") if parts.rollouts.is_blind else None,
        Why(Reason.OVER_QUOTA, f"held back by quota: {quota}") if quota else None,
        trouble.reworded(f"{worst.name} {trouble}") if worst else None,
        *(Why(Reason.DISRUPTION_BUDGET, f"{each.name} lets no more go") for each in budgets if each.spare <= 0),
    )
    causes = [each for each in possible if each]
    return Why(causes[0].code if causes else Reason.NOT_READY, "; ".join([counts, *map(str, causes)]))


def _trouble_with(parts: Components, capsule: StoredCapsule, available_after_s: float) -> Why:
    if capsule.pending:
        why = Reasons(parts.scheduler).of(capsule)
        return why.reworded(f"is Pending: {why}")
    if capsule.finished:
        return capsule.why.reworded(f"has ended: {capsule.reason}")
    if not parts.state.nodes[capsule.node].ready:
        return Why(Reason.NODE_SILENT, f"is on node {capsule.node}, which is not reporting")
    report = parts.state.observed.report_on(capsule)
    is_new = readiness_of(parts.state, capsule) is Readiness.READY
    trouble = f"must stay ready for {available_after_s:g}s" if is_new else "is not ready"
    if report and report.reason:
        return Why(report.reason_code or Reason.NOT_READY, f"{trouble} ({report.reason})")
    return Why(Reason.NOT_READY, trouble)


def _stalled_s(parts: Components, admitted: StoredMission, replicas: Replicas) -> float:
    """Returns how long a rollout has made no progress, or 0 if none is under way.

    Progress is a capsule being created, being placed, or becoming ready for the first time, so flapping does not count.
    Trouble after a rollout is complete is not timed.
    """
    observations, after_s = parts.state.observed, replicas.module.available_after_s

    def has_served(capsule: StoredCapsule) -> bool:
        if capsule.pending:
            return bool(capsule.reason)  # The capsule was taken off a node.
        spell = observations.spell_of(capsule)
        return spell is not None and max(spell.longest_s, parts.state.now_s - spell.since_s) >= after_s

    is_under_way = replicas.old or len(replicas.new) < replicas.wanted or not all(map(has_served, replicas.unavailable))
    if not is_under_way or parts.rollouts.is_blind or admitted.deferred:
        return 0.0
    times = [observations.started_s, *(each.replaced_s for each in admitted.past_versions)]
    for capsule in replicas.new:
        spell = observations.spell_of(capsule)
        times += [capsule.queued_s, capsule.placed_s, spell.first_s + after_s if spell else 0.0]
    return parts.state.now_s - max(times)
