"""Turns an inventory into the two reports, with a summary that stays within its size at any cluster size."""

from collections.abc import Iterable
from dataclasses import replace

from constellation.reporting.inventory import Identity, Inventory
from constellation.reporting.node_classes import NodeKind
from constellation.reporting.shape_cache import CondensedNodes, ShapeCache
from orbit_api import limits, wire
from orbit_api.model.reports import Consumption, NodeClass, QuotaRoom, Shape, Summary
from orbit_api.rules.resources import GPU, PODS, Resources
from orbit_api.rules.shapes import Group
from orbit_api.v1 import fleet_pb2

_QUOTA_BYTES = 12 * limits.KIB
# With no shapes at all the plane would judge by totals, so "no room" is said with this one.
_NO_ROOM = Shape(count=0, free=Resources({PODS: 0}))


def summarise(inventory: Inventory, identity: Identity, sequence: int, cache: ShapeCache | None = None) -> Summary:
    """An inventory of only the nodes that changed needs the `cache` that was given with the one before."""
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
        node_count=cache.node_count,
        mission_count=inventory.mission_count,
    )
    # Ordinary clusters fit at the first try. Very long taints or resource names cost detail.
    for shrink in (1, 2, 4, 8, 16, 32, 64):
        summary = _with_detail(totals, inventory, cache.condensed(shrink), _QUOTA_BYTES // shrink)
        if wire.encode(summary, fleet_pb2.Summary).ByteSize() < limits.SUMMARY_BYTES:
            return summary
    return replace(totals, free_shapes=(_NO_ROOM,))


def consumption_of(inventory: Inventory, identity: Identity, sequence: int) -> Consumption:
    return Consumption(
        constellation=identity.name,
        id=identity.id,
        epoch=identity.epoch,
        sequence=sequence,
        teams=inventory.teams[: limits.TEAMS],
    )


def _with_detail(totals: Summary, inventory: Inventory, condensed: CondensedNodes, quota_bytes: int) -> Summary:
    free, empty = condensed.free.groups, condensed.empty.groups
    classes = {each: n for n, each in enumerate(dict.fromkeys(group.kind.node_class for group in (*empty, *free)))}
    return replace(
        totals,
        free_shapes=tuple(_shape(group, classes) for group in free) or (_NO_ROOM,),
        empty_shapes=tuple(_shape(group, classes) for group in empty),
        node_classes=tuple(classes),
        omitted_labels=condensed.classification.omitted_labels,
        quotas=_quotas_within(inventory.quotas, quota_bytes),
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


def _quotas_within(quotas: Iterable[QuotaRoom], most_bytes: int) -> tuple[QuotaRoom, ...]:
    kept = []
    for quota in quotas:
        most_bytes -= wire.encode(quota, fleet_pb2.QuotaRoom).ByteSize() + 4
        if most_bytes < 0:
            break
        kept.append(quota)
    return tuple(kept)
