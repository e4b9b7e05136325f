"""Reads the ledger at one index, and adds the agents' latest reports."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.readiness import is_ready
from constellation.core.components import Components
from constellation.core.ledger.commits import Entry
from constellation.core.ledger.records import IdOffset, StoredCapsule, StoredMission, StoredStop
from constellation.core.ledger.state import State, in_order
from constellation.core.queries.services import rollout_statuses
from constellation.core.queries.waiting import team_shares
from constellation.core.scheduler.explain.reasons import Reasons
from orbit_api.model.keys import MissionKey
from orbit_api.model.node import upgrade_advice
from orbit_api.model.proposals import Kind
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import (
    Capsule,
    CapsuleState,
    Event,
    ModuleNote,
    NodeUsage,
    Snapshot,
    TeamUsage,
)
from orbit_api.model.status import MissionStatus, status_of
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import Resources


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What to list: every kind unless `kinds` names some. Each filter narrows the kinds that it applies to."""

    kinds: tuple[Kind, ...] = ()
    team: str = ""
    mission: str = ""
    node: str = ""

    def wants(self, kind: Kind) -> bool:
        return not self.kinds or kind in self.kinds

    def teams(self, among: Collection[str]) -> list[str]:
        return [team for team in among if self.team in ("", team)]


class Listing(NamedTuple):
    """The ledger at one index. Missions and capsules are in stored form, because converting them all is slow."""

    rest: Snapshot
    missions: Sequence[StoredMission]
    capsules: Sequence[StoredCapsule]


def read_ledger(parts: Components, selection: Selection, now_s: float) -> Listing:
    state, wants = parts.state, selection.wants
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
    rest = Snapshot(
        index=parts.ledger.index,
        nodes=tuple(state.nodes[name] for name in nodes),
        node_usage=tuple(node_usage(parts, name, now_s) for name in nodes),
        quotas=tuple(quota for team in quota_teams for quota in state.quotas[team].values()),
        team_usage=tuple(
            TeamUsage(team=team, used=QuotaAmounts.total([state.charged.get(team, {})])) for team in quota_teams
        ),
        limit_ranges=tuple(each for team in range_teams for each in state.limit_ranges[team].values()),
        priority_classes=tuple(state.priority_classes.values()) if wants(Kind.PRIORITY_CLASS) else (),
        downtimes=tuple(state.downtimes.values()) if wants(Kind.DOWNTIME) else (),
        module_notes=tuple(module_notes(parts, missions)) if wants(Kind.MISSION) else (),
        autoscalers=tuple(autoscalers),
        autoscaler_statuses=tuple(map(parts.autoscaling.status, autoscalers)),
        fair_shares=tuple(state.fair_shares[team] for team in shared_teams),
        team_shares=tuple(team_shares(parts, selection.team)) if wants(Kind.FAIR_SHARE) else (),
        secrets=tuple(each for team in secret_teams for each in state.secrets[team].values()),
        config_maps=tuple(each for team in map_teams for each in state.config_maps[team].values()),
        moved_missions=tuple(state.moved[key] for key in _named(state.moved, selection)) if wants(Kind.MISSION) else (),
        disruption_budgets=budgets,
        disruption_statuses=tuple(map(Disruptions(state).status, budgets)),
    )
    admitted = [state.missions[key] for key in missions] if wants(Kind.MISSION) else []
    return Listing(rest, admitted, list(capsules) if wants(Kind.CAPSULE) else [])


def _capsules_of(state: State, missions: Iterable[MissionKey], selection: Selection) -> Iterable[StoredCapsule]:
    """Returns the Missions' capsules. A stopping run is shown in place of its capsule, unless that is placed again."""
    stored = (each for key in missions for each in in_order(state.records_of(key).values()))
    if not (runs := [run for key in _named(state.stopping.by_mission, selection) for run in state.stopping.of(key)]):
        return stored
    shown = {each.key: each for each in stored}
    placed = {key for key, each in shown.items() if each.holds_room}
    return (shown | {run.capsule.key: run.shown for run in runs if run.capsule.key not in placed}).values()


def as_seen(parts: Components, capsules: Iterable[StoredCapsule], now_s: float) -> Iterator[Capsule]:
    """Yields public capsules with their reasons and agents' reports. The ledger may change between items."""
    reasons = Reasons(parts.scheduler)
    return (one.public() for each in capsules for one in _as_seen(parts, each, reasons, now_s).singles())


def as_watched(entry: Entry) -> Iterator[Event]:
    """Yields a commit's watch events.

    A capsule whose run begins to stop is shown as Stopping. The commit that ends the run writes the capsule again.
    """
    runs = (each.record for each in entry.writes if type(each.record) is StoredStop and not each.deleted)
    shown = {each.capsule.key: each.shown for each in runs}
    for write in (each for each in entry.writes if not each.split_from):
        if type(record := write.record) is StoredCapsule:
            has_left = not write.deleted and (record.finished or record.awaits_stop)
            capsules = (shown.get(record.key, record) if has_left else record).singles()
            yield from (Event(each.public(), write.deleted) for each in capsules)
        elif type(record) is not IdOffset:
            yield Event(record.public() if isinstance(record, StoredMission | StoredStop) else record, write.deleted)


def _as_seen(parts: Components, capsule: StoredCapsule, reasons: Reasons, now_s: float) -> StoredCapsule:
    """Adds the capsule's reason for waiting, or its process status. Both change too often to be stored."""
    if capsule.pending:
        return capsule.because(reasons.of(capsule))
    if capsule.holds_room and capsule.node not in parts.state.nodes:
        text = f"node {capsule.node} was deleted, and its agent has not confirmed that this capsule has stopped"
        return capsule.because(
            capsule.why.reworded(f"{text} (`orbit delete node {shlex.quote(capsule.node)} --force` confirms it)")
        )
    if not capsule.holds_room or not (node := parts.state.nodes.get(capsule.node)) or not node.agent:
        return capsule
    observations = parts.state.observed
    if capsule.state is CapsuleState.STOPPING:
        report = observations.report_on(capsule)
        capsule = capsule.but(execution=replace(report.execution, ready=False) if report else None)
    elif capsule.unaccounted:
        text = f"restored; node {node.name} has not yet reported whether this capsule is running there"
        return capsule.because(Why(Reason.UNACCOUNTED, text))
    elif report := observations.report_on(capsule):
        usage, ready = observations.usage_of(capsule, now_s), is_ready(parts.state, capsule)
        execution = replace(report.execution, usage=usage, ready=ready)
        state, why = report.state, report.why
        if report.ended:
            state = CapsuleState.RUNNING
            why = Why(Reason.WAITING_FOR_RANKS, f"{why or 'Completed'}; waiting for the other ranks")
        capsule = capsule.but(state=state, reason=why.text, reason_code=why.code, execution=execution)
    return capsule if node.ready else capsule.because(_why_silent(parts, capsule, now_s))


def _why_silent(parts: Components, capsule: StoredCapsule, now_s: float) -> Why:
    text = f"node {capsule.node} is not reporting"
    if capsule.state is CapsuleState.STOPPING:
        text += f", so it may still be running ({capsule.reason})"
    is_lost = parts.liveness.is_lost(capsule.node, now_s)
    return Why(Reason.NODE_LOST, f"NodeLost: {text}") if is_lost else Why(Reason.NODE_SILENT, text)


def node_usage(parts: Components, name: str, now_s: float) -> NodeUsage:
    state, observed = parts.state, parts.state.observed.by_node.get(name)
    notes = observed.notes if observed else ()
    if state.nodes[name].needs_upgrade:
        notes = (*notes, f"{upgrade_advice(state.nodes[name])}; until then the node gets no new work")
    if state.nodes[name].agent and not state.nodes[name].ready and parts.liveness.holding_back:
        notes = (*notes, "most nodes are silent at once, so its capsules are not evicted")
    return NodeUsage(
        node=name,
        requested=Resources(state.requested_on(name)),
        gpus_free_milli=state.rooms[name].gpus,
        usage=observed.aged(observed.usage, now_s) if observed else None,
        notes=notes,
    )


def module_notes(parts: Components, missions: Iterable[MissionKey]) -> Iterator[ModuleNote]:
    for key in missions:
        admitted = parts.state.missions[key]
        for status in rollout_statuses(parts, admitted) if key in parts.rollouts.under_way else ():
            if status.old or status.updated < status.replicas:
                rollout = "ProgressDeadlineExceeded: " * status.has_failed + status.waiting_for
                yield ModuleNote(team=key.team, mission=key.name, module=status.module, rollout=rollout)
        if waiting := parts.starts.note(key) or parts.schedules.notes.get(key):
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


def mission_status(parts: Components, key: MissionKey) -> MissionStatus | None:
    """Returns a Mission's status, which includes only the capsules that determine its state and reason."""
    if (admitted := parts.state.missions.get(key)) is None:
        return None
    counts, samples = Counter[CapsuleState](), dict[object, StoredCapsule]()
    for each in parts.state.records_of(key).values():
        counts[each.state] += each.count
        samples.setdefault(each.key if each.state is CapsuleState.FAILED else (each.state, each.reason_code), each)
    singles = (one for each in samples.values() for one in (each.singles() if key in parts.state.arrays else [each]))
    return status_of(admitted.public(), [each.public() for each in singles], parts.starts.note(key), counts)
