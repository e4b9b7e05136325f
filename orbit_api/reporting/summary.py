"""Turns an inventory into the two reports, with a summary that stays within its size at any cluster size."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from google.protobuf.message import Message

from orbit_api import wire
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.policy import LimitRange
from orbit_api.model.reports import Consumption, NodeClass, Shape, Summary, TeamRanges
from orbit_api.primitives import limits
from orbit_api.primitives.memory import bounded_cache
from orbit_api.primitives.version import VERSION
from orbit_api.reporting.inventory import Identity, Inventory
from orbit_api.reporting.node_classes import NodeKind
from orbit_api.reporting.shape_cache import CondensedNodes, ShapeCache
from orbit_api.rules.resources import GPU, PODS, Resources
from orbit_api.rules.shapes import Group
from orbit_api.v1 import fleet_pb2

_QUOTA_BYTES = 12 * limits.KIB
_RANGE_BYTES = 8 * limits.KIB
_POOL_BYTES = 16 * limits.KIB
_LEAST_LABEL_TABLE_BYTES = 12 * limits.KIB
_FIELD_BYTES = 6  # A field's tag and length.
_TEAMS_AN_ENTRY = 50
# With no shapes at all, the plane would judge by totals, so this shape is sent to mean "no room".
_NO_ROOM = Shape(count=0, free=Resources({PODS: 0}))

T = TypeVar("T")


def summarise(inventory: Inventory, identity: Identity, sequence: int, cache: ShapeCache | None = None) -> Summary:
    """Builds a Summary. An inventory of only the changed nodes needs the same `cache` as the previous call."""
    cache = cache or ShapeCache()
    cache.update(inventory.nodes, is_whole=inventory.is_whole)
    totals = Summary(
        name=identity.name,
        id=identity.id,
        epoch=identity.epoch,
        sequence=sequence,
        address=identity.address,
        labels=identity.labels,
        standbys=identity.standbys,
        health=inventory.health,
        health_reason=inventory.health_reason,
        retired=inventory.retired,
        capacity=inventory.capacity,
        used=inventory.used,
        pending=inventory.pending,
        waits=inventory.waits,
        version=VERSION,
        page_url=identity.page_url,
        context=identity.context,
        takes_work_by=identity.takes_work_by,
        cannot_run=inventory.cannot_run,
        whole_gpus_only=inventory.whole_gpus_only,
        tolerates_extended_resources=inventory.tolerates_extended_resources,
        node_count=cache.node_count,
        mission_count=inventory.mission_count,
    )
    # Ordinary clusters fit at the first try. Very long taints or resource names cost detail.
    for shrink in (1, 2, 4, 8, 16, 32, 64):
        summary = _with_detail(totals, inventory, cache.condensed(shrink), shrink)
        spare_bytes = limits.SUMMARY_BYTES - wire.encode(summary, fleet_pb2.Summary).ByteSize()
        if spare_bytes > (_LEAST_LABEL_TABLE_BYTES // shrink if cache.label_table.is_needed else 0):
            return replace(summary, label_table=cache.label_table.packed(spare_bytes - _FIELD_BYTES))
    return replace(totals, free_shapes=(_NO_ROOM,))


def consumption_of(inventory: Inventory, identity: Identity, sequence: int) -> Consumption:
    return Consumption(
        constellation=identity.name,
        id=identity.id,
        epoch=identity.epoch,
        sequence=sequence,
        teams=inventory.teams[: limits.TEAMS],
        namespaces=inventory.namespaces,
        arrivals=inventory.arrivals,
    )


def _with_detail(totals: Summary, inventory: Inventory, condensed: CondensedNodes, shrink: int) -> Summary:
    free, empty = condensed.free.groups, condensed.empty.groups
    classes = {each: n for n, each in enumerate(dict.fromkeys(group.kind.node_class for group in (*empty, *free)))}
    return replace(
        totals,
        free_shapes=tuple(_shape(group, classes) for group in free) or (_NO_ROOM,),
        empty_shapes=tuple(_shape(group, classes) for group in empty),
        node_classes=tuple(classes),
        omitted_labels=condensed.classification.omitted_labels,
        quotas=_within(inventory.quotas, fleet_pb2.QuotaRoom, _QUOTA_BYTES // shrink),
        limit_ranges=_within(_alike_ranges(inventory.limit_ranges), fleet_pb2.TeamRanges, _RANGE_BYTES // shrink),
        pools=_within(inventory.pools, fleet_pb2.Pool, _POOL_BYTES // shrink),
        settled_intents=inventory.settled_intents,
    )


def _shape(group: Group[NodeKind], classes: dict[NodeClass, int]) -> Shape:
    gpus = tuple(free_milli for free_milli in group.room.gpus if free_milli)
    return Shape(
        count=len(group.nodes),
        free=Resources.total([group.room.free | {GPU: sum(gpus)}]),
        gpus_free_milli=gpus,
        gpu_model=group.kind.gpu_model,
        node_class=classes[group.kind.node_class],
    )


def _alike_ranges(by_team: Mapping[str, tuple[LimitRange, ...]]) -> Iterator[TeamRanges]:
    """Groups teams by their LimitRanges, which most teams share. Omits time limits, since a question has none."""
    teams: dict[tuple[LimitRange, ...], list[str]] = {}
    for team, ranges in by_team.items():
        if told := tuple(_for_any_team(each) for each in ranges if not each.has_only_time_limits):
            teams.setdefault(told, []).append(team)
    for ranges, names in sorted(teams.items(), key=lambda item: -len(item[1])):
        for start in range(0, len(names), _TEAMS_AN_ENTRY):
            yield TeamRanges(teams=tuple(names[start : start + _TEAMS_AN_ENTRY]), ranges=ranges)


@bounded_cache(4096)
def _for_any_team(limit_range: LimitRange) -> LimitRange:
    return replace(limit_range, team=DEFAULT_TEAM, default_time_limit_s=0.0, max_time_limit_s=0.0)


def _within(values: Iterable[T], message_type: type[Message], most_bytes: int) -> tuple[T, ...]:
    kept = []
    for value in values:
        if (most_bytes := most_bytes - wire.encode(value, message_type).ByteSize() - 4) < 0:
            break
        kept.append(value)
    return tuple(kept)
