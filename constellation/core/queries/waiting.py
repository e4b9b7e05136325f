"""Queries on waiting work and its reasons, and on each team's share of the cluster."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from constellation.core.changes.replicas import count_of
from constellation.core.components import Components
from constellation.core.scheduler.explain.forecast import Forecast, QueueFilter
from constellation.core.scheduler.explain.reasons import Reasons
from constellation.core.scheduler.explain.waits import waits_of
from orbit_api.model.keys import MissionKey
from orbit_api.model.queue import QueuedWork, TeamShare
from orbit_api.model.reasons import Why
from orbit_api.model.records import (
    Progress,
)
from orbit_api.model.status import why_deferred
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.rules.quota import requested
from orbit_api.rules.resources import Resources, add_to
from orbit_api.rules.waits import ResourceWait

_MOST_REASONS = 1000
_LEAST_LISTED_USE = 1e-4  # A team with no work and no FairShare is listed only above this share of all use.


class ClusterLoad(NamedTuple):
    """`pending` includes the completions that jobs have yet to start."""

    capacity: Resources
    used: Resources
    pending: Resources
    waits: tuple[ResourceWait, ...]


def pending_in(parts: Components) -> Resources:
    return Resources.total([parts.state.pending, *parts.scheduler.backlog.by_team.values()])


def load_of(parts: Components) -> ClusterLoad:
    state, backlog = parts.state, parts.scheduler.backlog
    pending = pending_in(parts)
    waits = waits_of(parts.scheduler, backlog)
    return ClusterLoad(Resources.total([state.capacity]), Resources.total([state.used]), pending, waits)


def reasons_of(parts: Components, missions: Iterable[MissionKey]) -> Iterator[tuple[Why, int]]:
    """Yields (reason, count) for the Missions' capsules, with an empty reason for those that are not waiting.

    The ledger may change between items.
    """
    capsules = [capsule for key in missions for capsule in parts.state.records_of(key).values()]
    reasons, waiting = Reasons(parts.scheduler), [each for each in capsules if each.pending]
    yield Why(), count_of(capsules) - count_of(waiting)
    yield from ((reasons.of(each), each.count) for each in waiting)


def queue_rows(parts: Components, wanted: QueueFilter) -> Iterator[QueuedWork | None]:
    """The scheduler's queue, and then the Missions that have no capsules yet. None marks a point at which to pause."""
    state, sent = parts.state, 0
    for row in Forecast(parts.scheduler, wanted).rows():
        sent += row is not None
        yield row
    for admitted in filter(None, map(state.missions.get, list(parts.starts.deferred))):
        if sent == wanted.limit > 0:
            return
        if not wanted.passes(admitted):
            yield None
            continue
        sent, modules = sent + 1, admitted.modules
        counts = [each.indexes.bit_count() or each.completions or each.replicas for each in modules]
        why = why_deferred(admitted.public(), parts.starts.note(admitted.key))
        yield QueuedWork(
            position=0,
            team=admitted.key.team,
            user=admitted.user,
            mission=admitted.key.name,
            module="",
            capsules=sum(counts),
            requests=Resources.total(each.envelope.requests.times(n) for each, n in zip(modules, counts, strict=True)),
            priority=admitted.priority,
            time_limit_s=max(each.time_limit_s for each in modules),
            waited=timedelta(seconds=max(state.now_s - admitted.queued_s, 0)),
            reason=why.text,
            reason_code=why.code,
        )


def progress_of(each_reason: Iterable[tuple[Why, int]]) -> Progress:
    counts, reasons, codes = Counter[Why](), Counter[str](), Counter[str]()
    for why, count in each_reason:
        counts[why] += count
    placed = counts.pop(Why(), 0)
    for why, count in counts.items():
        reasons[why.text] += count
        codes[why.code.value] += count
    pending = dict(reasons.most_common(_MOST_REASONS))
    if others := reasons.total() - sum(pending.values()):
        pending["other reasons"] = others
    return Progress(placed=placed, pending=FrozenMap(pending), pending_by_code=FrozenMap(codes))


def team_shares(parts: Components, only: str) -> Iterator[TeamShare]:
    state, shares, use = parts.state, parts.scheduler.shares, parts.ledger.use
    used_s = {each.team: use.of(each.team) for each in use}
    weights = {team: shares.of(team).weight for team in shares.teams_with_work()}
    all_weights, all_used_s = sum(weights.values()) or 1, sum(used_s.values()) or 1
    recent = (team for team, seconds in used_s.items() if seconds > all_used_s * _LEAST_LISTED_USE)
    for team in sorted(each for each in {*weights, *state.fair_shares, *recent} if only in ("", each)):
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
                [{name: max(n, 0) for name, n in waiting.items()}, parts.scheduler.backlog.by_team.get(team, {})]
            ),
        )


class ReservedNode(NamedTuple):
    mission: MissionKey
    in_s: float | None  # Seconds until the reservation starts, or None if time limits give no start time.


def reserved_nodes(parts: Components) -> dict[str, ReservedNode]:
    nodes, now_s = parts.scheduler.table.nodes, parts.state.now_s
    return {
        node.name: ReservedNode(each.work.mission, max(each.start_s - now_s, 0) if each.is_timed else None)
        for each in parts.scheduler.reservations
        for column in each.columns.nonzero()[0].tolist()
        if (node := nodes[column])
    }
