"""Reads the ledger at one index, and adds what the agents last said."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.readiness import is_ready
from constellation.core.cluster import Cluster
from constellation.core.ledger.state import State
from constellation.core.scheduler.forecast import Forecast, QueueFilter
from constellation.core.scheduler.reasons import Reasons
from constellation.core.scheduler.waits import waits_of
from constellation.core.services import rollout_statuses
from orbit_api.model.keys import MissionKey
from orbit_api.model.node import upgrade_advice
from orbit_api.model.proposals import Kind
from orbit_api.model.queue import QueuedWork, TeamShare
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import (
    Capsule,
    CapsuleState,
    Commit,
    Event,
    ModuleNote,
    NodeUsage,
    Progress,
    Snapshot,
    StoppingRun,
    TeamUsage,
)
from orbit_api.model.status import why_deferred
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.rules.quota import QuotaAmounts, requested
from orbit_api.rules.resources import Resources, add_to
from orbit_api.rules.waits import ResourceWait

_MOST_REASONS = 1000
_LEAST_LISTED_USE = 1e-4  # Of all teams' use, for a team with no work and no FairShare.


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


def read_ledger(cluster: Cluster, selection: Selection, now_s: float) -> Snapshot:
    """A snapshot whose capsules are as they are stored. `as_seen` adds the rest, which is slow for a long queue."""
    state, wants = cluster.state, selection.wants
    nodes = [name for name in ([selection.node] if selection.node else state.nodes) if name in state.nodes]
    nodes = nodes if wants(Kind.NODE) else []
    quota_teams = selection.teams(state.quotas) if wants(Kind.QUOTA) else []
    range_teams = selection.teams(state.limit_ranges) if wants(Kind.LIMIT_RANGE) else []
    missions = _named(state.missions, selection) if wants(Kind.MISSION) or wants(Kind.CAPSULE) else []
    capsules = (each for each in _capsules_of(state, missions, selection) if selection.node in ("", each.node))
    scaled_teams = selection.teams(state.autoscalers) if wants(Kind.AUTOSCALER) else []
    autoscalers = [each for team in scaled_teams for each in state.autoscalers[team].values()]
    autoscalers = [each for each in autoscalers if selection.mission in ("", each.mission_key.name)]
    secret_teams = selection.teams(state.secrets) if wants(Kind.SECRET) else []
    map_teams = selection.teams(state.config_maps) if wants(Kind.CONFIG_MAP) else []
    shared_teams = selection.teams(state.fair_shares) if wants(Kind.FAIR_SHARE) else []
    guarded_teams = selection.teams(state.disruption_budgets) if wants(Kind.DISRUPTION_BUDGET) else []
    budgets = tuple(each for team in guarded_teams for each in state.disruption_budgets[team].values())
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
        capsules=tuple(capsules) if wants(Kind.CAPSULE) else (),
        module_notes=tuple(module_notes(cluster, missions)) if wants(Kind.MISSION) else (),
        autoscalers=tuple(autoscalers),
        autoscaler_statuses=tuple(map(cluster.autoscaling.status, autoscalers)),
        fair_shares=tuple(state.fair_shares[team] for team in shared_teams),
        team_shares=tuple(team_shares(cluster, selection)) if wants(Kind.FAIR_SHARE) else (),
        secrets=tuple(each for team in secret_teams for each in state.secrets[team].values()),
        config_maps=tuple(each for team in map_teams for each in state.config_maps[team].values()),
        moved_missions=tuple(state.moved[key] for key in _named(state.moved, selection)) if wants(Kind.MISSION) else (),
        disruption_budgets=budgets,
        disruption_statuses=tuple(map(Disruptions(state).status, budgets)),
    )


def _capsules_of(state: State, missions: Iterable[MissionKey], selection: Selection) -> Iterable[Capsule]:
    """A run that is stopping stands in for its capsule, unless that is on a node again."""
    stored = (each for key in missions for each in state.capsules_of(key).values())
    if not (runs := [run for key in _named(state.stopping.by_mission, selection) for run in state.stopping.of(key)]):
        return stored
    shown = {each.key: each for each in stored}
    placed = {key for key, each in shown.items() if each.holds_room}
    return (shown | {run.capsule.key: run.shown for run in runs if run.capsule.key not in placed}).values()


class ClusterLoad(NamedTuple):
    """`pending` includes the completions that jobs have yet to start."""

    capacity: Resources
    used: Resources
    pending: Resources
    waits: tuple[ResourceWait, ...]


def load_of(cluster: Cluster) -> ClusterLoad:
    state, backlog = cluster.state, cluster.backlog
    pending = Resources.total([state.pending, *backlog.by_team.values()])
    waits = waits_of(cluster.scheduler, backlog)
    return ClusterLoad(Resources.total([state.capacity]), Resources.total([state.used]), pending, waits)


def as_seen(cluster: Cluster, capsules: Iterable[Capsule], now_s: float) -> Iterator[Capsule]:
    """With their reasons and their agents' reports. The ledger may move on between two of them."""
    reasons = Reasons(cluster.scheduler)
    return (_as_seen(cluster, each, reasons, now_s) for each in capsules)


def as_watched(commit: Commit) -> Iterable[Event]:
    """A capsule whose run begins to stop is shown as Stopping. The commit that ends the run writes it again."""
    runs = (each.record for each in commit.events if type(each.record) is StoppingRun and not each.deleted)
    shown = {each.capsule.key: Event(each.shown) for each in runs}
    for event in commit.events:
        is_left = type(each := event.record) is Capsule and not event.deleted and (each.finished or each.awaits_stop)
        yield shown.get(each.key, event) if is_left and isinstance(each, Capsule) else event


def reasons_of(cluster: Cluster, missions: Iterable[MissionKey]) -> Iterator[Why]:
    """For each of their capsules: why it waits, if it does. The ledger may move on between two of them."""
    capsules = [capsule for key in missions for capsule in cluster.state.capsules_of(key).values()]
    reasons = Reasons(cluster.scheduler)
    return (reasons.of(capsule) if capsule.pending else Why() for capsule in capsules)


def queue_rows(cluster: Cluster, wanted: QueueFilter) -> Iterator[QueuedWork | None]:
    """The scheduler's queue, and then the Missions that have no capsules yet. None marks a point at which to pause."""
    state, sent = cluster.state, 0
    for row in Forecast(cluster.scheduler, wanted).rows():
        sent += row is not None
        yield row
    for admitted in filter(None, map(state.missions.get, list(cluster.starts.deferred))):
        if sent == wanted.limit > 0:
            return
        if not wanted.passes(admitted):
            yield None
            continue
        sent, modules = sent + 1, admitted.modules
        counts = [each.indexes.bit_count() or each.completions or each.replicas for each in modules]
        why = why_deferred(admitted, cluster.starts.note(admitted.key))
        yield QueuedWork(
            position=0,
            team=admitted.mission.team,
            user=admitted.user,
            mission=admitted.mission.name,
            module="",
            capsules=sum(counts),
            requests=Resources.total(each.envelope.requests.times(n) for each, n in zip(modules, counts, strict=True)),
            priority=admitted.priority,
            time_limit_s=max(each.time_limit_s for each in modules),
            waited=timedelta(seconds=max(state.now_s - admitted.queued_s, 0)),
            reason=why.text,
            reason_code=why.code,
        )


def progress_of(each_reason: Iterable[Why]) -> Progress:
    counts, reasons, codes = Counter(each_reason), Counter[str](), Counter[str]()
    placed = counts.pop(Why(), 0)
    for why, count in counts.items():
        reasons[why.text] += count
        codes[why.code.value] += count
    pending = dict(reasons.most_common(_MOST_REASONS))
    if others := reasons.total() - sum(pending.values()):
        pending["other reasons"] = others
    return Progress(placed=placed, pending=FrozenMap(pending), pending_by_code=FrozenMap(codes))


def _as_seen(cluster: Cluster, capsule: Capsule, reasons: Reasons, now_s: float) -> Capsule:
    """The reason for waiting changes with every placement, so like process status it is never stored."""
    if capsule.pending:
        return capsule.because(reasons.of(capsule))
    if capsule.holds_room and capsule.node not in cluster.state.nodes:
        text = f"node {capsule.node} was deleted, and its agent has yet to say that this has stopped"
        return capsule.because(capsule.why.reworded(f"{text} (see `orbit delete node --force`)"))
    if not capsule.holds_room or not (node := cluster.state.nodes.get(capsule.node)) or not node.agent:
        return capsule
    observations = cluster.state.observed
    if capsule.state is CapsuleState.STOPPING:
        report = observations.report_on(capsule)
        capsule = replace(capsule, execution=replace(report.execution, ready=False) if report else None)
    elif capsule.unaccounted:
        text = f"restored; node {node.name} has yet to say whether it has this run"
        return capsule.because(Why(Reason.UNACCOUNTED, text))
    elif report := observations.report_on(capsule):
        usage, ready = observations.usage_of(capsule, now_s), is_ready(cluster.state, capsule)
        execution = replace(report.execution, usage=usage, ready=ready)
        state, why = report.state, report.why
        if report.ended:
            state = CapsuleState.RUNNING
            why = Why(Reason.WAITING_FOR_RANKS, f"{why or 'Completed'}; waiting for the other ranks")
        capsule = replace(capsule, state=state, reason=why.text, reason_code=why.code, execution=execution)
    return capsule if node.ready else capsule.because(_why_silent(cluster, capsule, now_s))


def _why_silent(cluster: Cluster, capsule: Capsule, now_s: float) -> Why:
    text = f"node {capsule.node} is not reporting"
    if capsule.state is CapsuleState.STOPPING:
        text += f", so it may still be running ({capsule.reason})"
    is_lost = cluster.liveness.is_lost(capsule.node, now_s)
    return Why(Reason.NODE_LOST, f"NodeLost: {text}") if is_lost else Why(Reason.NODE_SILENT, text)


def team_shares(cluster: Cluster, selection: Selection) -> Iterator[TeamShare]:
    state, shares, use = cluster.state, cluster.scheduler.shares, cluster.ledger.use
    used_s = {each.team: use.of(each.team) for each in use}
    weights = {team: shares.of(team).weight for team in shares.teams_with_work()}
    all_weights, all_used_s = sum(weights.values()) or 1, sum(used_s.values()) or 1
    recent = (team for team, seconds in used_s.items() if seconds > all_used_s * _LEAST_LISTED_USE)
    for team in sorted(selection.teams({*weights, *state.fair_shares, *recent})):
        waiting = dict(requested(state.charged.get(team, {})))
        add_to(waiting, shares.running(team), -1)
        yield TeamShare(
            team=team,
            weight=shares.of(team).weight,
            share=weights.get(team, 0) / all_weights,
            running_share=shares.running_share(team),
            use_share=used_s.get(team, 0) / all_used_s,
            used_s=used_s.get(team, 0),
            running=Resources.total([shares.running(team)]),
            waiting=Resources.total(
                [{name: max(n, 0) for name, n in waiting.items()}, cluster.backlog.by_team.get(team, {})]
            ),
        )


def _node_usage(cluster: Cluster, name: str, now_s: float) -> NodeUsage:
    state, observed = cluster.state, cluster.state.observed.by_node.get(name)
    notes = observed.notes if observed else ()
    if state.nodes[name].needs_upgrade:
        notes = (*notes, f"{upgrade_advice(state.nodes[name])}; until then the node gets no new work")
    if state.nodes[name].agent and not state.nodes[name].ready and cluster.liveness.holding_back:
        notes = (*notes, "most nodes are silent at once, so its capsules are not evicted")
    return NodeUsage(
        node=name,
        requested=Resources(state.requested_on(name)),
        gpus_free_milli=state.rooms[name].gpus,
        usage=observed.aged(observed.usage, now_s) if observed else None,
        notes=notes,
    )


def module_notes(cluster: Cluster, missions: Iterable[MissionKey]) -> Iterator[ModuleNote]:
    for key in missions:
        admitted = cluster.state.missions[key]
        for status in rollout_statuses(cluster, admitted) if key in cluster.rollouts.under_way else ():
            if status.old or status.updated < status.replicas:
                rollout = "ProgressDeadlineExceeded: " * status.has_failed + status.waiting_for
                yield ModuleNote(team=key.team, mission=key.name, module=status.module, rollout=rollout)
        if waiting := cluster.starts.note(key) or cluster.schedules.notes.get(key):
            yield ModuleNote(
                team=key.team,
                mission=key.name,
                module=admitted.modules[0].name,
                waiting=waiting.text,
                waiting_code=waiting.code,
            )


def _named(missions: Collection[MissionKey], selection: Selection) -> list[MissionKey]:
    team, name = selection.team, selection.mission
    if team and name:
        return [key] if (key := MissionKey(team, name)) in missions else []
    return [key for key in missions if team in ("", key.team) and name in ("", key.name)]
