"""Reads the ledger at one index, and adds what the agents last said."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from constellation.core.cluster import Cluster
from constellation.core.scheduler.reasons import Reasons
from orbit_api.frozen import FrozenMap
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind
from orbit_api.model.records import Capsule, ModuleNote, NodeUsage, Progress, Snapshot, TeamUsage
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import Resources

_MOST_REASONS = 1000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Every kind unless some are named. Each filter narrows the kinds that it applies to."""

    kinds: tuple[Kind, ...] = ()
    team: str = ""
    mission: str = ""
    node: str = ""

    def wants(self, kind: Kind) -> bool:
        return not self.kinds or kind in self.kinds

    def teams(self, among: Collection[str]) -> list[str]:
        return [team for team in among if self.team in ("", team)]


def take_snapshot(cluster: Cluster, selection: Selection, now_s: float = 0.0) -> Snapshot:
    state, wants = cluster.state, selection.wants
    nodes = [name for name in ([selection.node] if selection.node else state.nodes) if name in state.nodes]
    nodes = nodes if wants(Kind.NODE) else []
    quota_teams = selection.teams(state.quotas) if wants(Kind.QUOTA) else []
    range_teams = selection.teams(state.limit_ranges) if wants(Kind.LIMIT_RANGE) else []
    missions = _missions(cluster, selection) if wants(Kind.MISSION) or wants(Kind.CAPSULE) else []
    capsules = (
        each for key in missions for each in state.capsules_of(key).values() if selection.node in ("", each.node)
    )
    scaled_teams = selection.teams(state.autoscalers) if wants(Kind.AUTOSCALER) else []
    autoscalers = [each for team in scaled_teams for each in state.autoscalers[team].values()]
    autoscalers = [each for each in autoscalers if selection.mission in ("", each.mission_key.name)]
    reasons = cluster.scheduler.reasons()
    return Snapshot(
        index=cluster.ledger.index,
        nodes=tuple(state.nodes[name] for name in nodes),
        node_usage=tuple(_node_usage(cluster, name, now_s) for name in nodes),
        quotas=tuple(quota for team in quota_teams for quota in state.quotas[team].values()),
        team_usage=tuple(
            TeamUsage(team=team, used=QuotaAmounts.total([state.charged.get(team, {})])) for team in quota_teams
        ),
        limit_ranges=tuple(each for team in range_teams for each in state.limit_ranges[team].values()),
        priority_classes=tuple(state.priority_classes.values()) if wants(Kind.PRIORITY_CLASS) else (),
        missions=tuple(state.missions[key] for key in missions) if wants(Kind.MISSION) else (),
        capsules=tuple(_as_seen(cluster, each, reasons, now_s) for each in capsules) if wants(Kind.CAPSULE) else (),
        module_notes=tuple(_module_notes(cluster, missions)) if wants(Kind.MISSION) else (),
        autoscalers=tuple(autoscalers),
        autoscaler_statuses=tuple(map(cluster.autoscaling.status, autoscalers)),
    )


def progress_of(cluster: Cluster, missions: Iterable[MissionKey]) -> Progress:
    capsules = [capsule for key in missions for capsule in cluster.state.capsules_of(key).values()]
    reasons = Counter(map(cluster.scheduler.reasons().of, (capsule for capsule in capsules if capsule.pending)))
    pending = dict(reasons.most_common(_MOST_REASONS))
    if others := reasons.total() - sum(pending.values()):
        pending["other reasons"] = others
    return Progress(placed=len(capsules) - reasons.total(), pending=FrozenMap(pending))


def _as_seen(cluster: Cluster, capsule: Capsule, reasons: Reasons, now_s: float) -> Capsule:
    """The reason for waiting changes with every placement, so like process status it is never stored."""
    if capsule.pending:
        return replace(capsule, reason=reasons.of(capsule))
    if not capsule.holds_room or not (node := cluster.state.nodes[capsule.node]).agent:
        return capsule
    observations = cluster.observations
    if capsule.unaccounted:
        return replace(capsule, reason=f"restored; node {node.name} has yet to say whether it has this run")
    if report := observations.report_on(capsule):
        usage, ready = observations.usage_of(capsule, now_s), observations.is_ready(capsule)
        execution = replace(report.execution, usage=usage, ready=ready)
        capsule = replace(capsule, state=report.state, reason=report.reason, execution=execution)
    return capsule if node.ready else replace(capsule, reason=f"node {node.name} is not reporting")


def _node_usage(cluster: Cluster, name: str, now_s: float) -> NodeUsage:
    state, observed = cluster.state, cluster.observations.by_node.get(name)
    notes = observed.notes if observed else ()
    if state.nodes[name].agent and not state.nodes[name].ready and cluster.liveness.holding_back:
        notes = (*notes, "most nodes are silent at once, so its capsules are not evicted")
    return NodeUsage(
        node=name,
        requested=Resources(state.requested_on(name)),
        gpus_free_milli=state.rooms[name].gpus,
        usage=observed.aged(observed.usage, now_s) if observed else None,
        notes=notes,
    )


def _module_notes(cluster: Cluster, missions: Iterable[MissionKey]) -> Iterator[ModuleNote]:
    for key in missions:
        admitted = cluster.state.missions[key]
        for module in admitted.modules:
            if rollout := cluster.rollouts.progress(admitted, module.name):
                yield ModuleNote(team=key.team, mission=key.name, module=module.name, rollout=rollout)


def _missions(cluster: Cluster, selection: Selection) -> list[MissionKey]:
    missions, team, name = cluster.state.missions, selection.team, selection.mission
    if team and name:
        return [key] if (key := MissionKey(team, name)) in missions else []
    return [key for key in missions if team in ("", key.team) and name in ("", key.name)]
