"""Turns a census into the two reports, with a summary that stays within its size at any cluster size."""

from collections.abc import Iterable
from dataclasses import replace

from constellation.reporting.inventory import Census, Identity
from constellation.reporting.node_classes import NodeKind
from constellation.reporting.shape_cache import Survey, View
from orbit_api import limits, wire
from orbit_api.model.reports import Consumption, NodeClass, QuotaRoom, Shape, Summary
from orbit_api.rules.resources import GPU, PODS, Resources
from orbit_api.rules.shapes import Group
from orbit_api.v1 import fleet_pb2

_QUOTA_BYTES = 12 * limits.KIB
# With no shapes at all the plane would judge by totals, so "no room" is said with this one.
_NO_ROOM = Shape(count=0, free=Resources({PODS: 0}))


def summarise(census: Census, identity: Identity, sequence: int, survey: Survey | None = None) -> Summary:
    """A census of only the nodes that changed needs the `survey` that was given with the one before."""
    survey = survey or Survey()
    survey.update(census.sites, is_whole=census.is_whole)
    totals = Summary(
        name=identity.name,
        id=identity.id,
        epoch=identity.epoch,
        sequence=sequence,
        address=identity.address,
        labels=identity.labels,
        standbys=identity.standbys,
        health=census.health,
        health_reason=census.health_reason,
        retired=census.retired,
        capacity=census.capacity,
        used=census.used,
        pending=census.pending,
        node_count=survey.node_count,
        mission_count=census.mission_count,
    )
    # Ordinary clusters fit at the first try. Very long taints or resource names cost detail.
    for shrink in (1, 2, 4, 8, 16, 32, 64):
        summary = _with_detail(totals, census, survey.view(shrink), _QUOTA_BYTES // shrink)
        if wire.encode(summary, fleet_pb2.Summary).ByteSize() < limits.SUMMARY_BYTES:
            return summary
    return replace(totals, free_shapes=(_NO_ROOM,))


def consumption_of(census: Census, identity: Identity, sequence: int) -> Consumption:
    return Consumption(
        constellation=identity.name,
        id=identity.id,
        epoch=identity.epoch,
        sequence=sequence,
        teams=census.teams[: limits.TEAMS],
    )


def _with_detail(totals: Summary, census: Census, view: View, quota_bytes: int) -> Summary:
    free, empty = view.free.groups, view.empty.groups
    classes = {each: n for n, each in enumerate(dict.fromkeys(group.kind.node_class for group in (*empty, *free)))}
    return replace(
        totals,
        free_shapes=tuple(_shape(group, classes) for group in free) or (_NO_ROOM,),
        empty_shapes=tuple(_shape(group, classes) for group in empty),
        node_classes=tuple(classes),
        omitted_labels=view.sorting.omitted_labels,
        quotas=_quotas_within(census.quotas, quota_bytes),
        settled_intents=census.settled_intents,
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
