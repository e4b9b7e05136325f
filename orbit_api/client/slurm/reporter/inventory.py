"""Fills the inventory from Slurm's nodes and jobs. A team is an account."""

import itertools
from collections.abc import Iterator, Sequence

from orbit_api.client.slurm.queue import SlurmJob
from orbit_api.client.slurm.reporter.nodes import SlurmNode
from orbit_api.model.features import Feature
from orbit_api.model.reports import TeamAmount
from orbit_api.reporting.inventory import Inventory, NodeRoom, health_by_nodes
from orbit_api.rules.fit import Room
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_api.rules.waits import ResourceWait

_HALVINGS = 8
_INTENTS_TOLD = 200  # Only the intents of the newest jobs are reported.


def inventory_of(nodes: Sequence[SlurmNode], jobs: Sequence[SlurmJob], max_unready_percent: int) -> Inventory:
    usable = [each for each in nodes if each.node.schedulable]
    capacity, used = (
        Resources.total(each.node.allocatable for each in usable),
        Resources.total(each.used for each in usable),
    )
    by_team: dict[str, list[Resources]] = {}
    for job in jobs:
        by_team.setdefault(job.team, []).append(job.requests)
    newest = sorted((each for each in jobs if each.work_id), key=lambda each: -each.submitted_s)
    health, reason = health_by_nodes(sum(not each.node.ready for each in nodes), len(nodes), max_unready_percent)
    return Inventory(
        nodes={each.node.name: NodeRoom(each.node, _room(each)) for each in nodes},
        is_whole=True,
        capacity=capacity,
        used=used,
        pending=Resources.total(each.requests for each in jobs if each.waits_for_room),
        waits=tuple(_waits(jobs, capacity, used)),
        mission_count=len(jobs),
        quotas=(),
        teams=tuple(TeamAmount(team=team, amount=Resources.total(each)) for team, each in sorted(by_team.items())),
        settled_intents=tuple(dict.fromkeys(each.work_id for each in newest))[:_INTENTS_TOLD],
        whole_gpus_only=True,
        cannot_run=(Feature.GPU_SHARES, Feature.SERVICES),
        tolerates_extended_resources=True,
        health=health,
        health_reason=reason,
        retired=False,
    )


def _room(each: SlurmNode) -> Room:
    return Room.of(Resources({name: max(n - each.used.get(name, 0), 0) for name, n in each.node.allocatable.items()}))


def _waits(jobs: Sequence[SlurmJob], capacity: Resources, used: Resources) -> Iterator[ResourceWait]:
    running = sorted((each for each in jobs if each.waits is None), key=lambda each: each.left_s)
    times_s = [0.0, *(each.left_s for each in running)]
    for name in (each for each in (CPU, MEMORY, GPU) if capacity.get(each)):
        whole = capacity[name]
        free = list(itertools.accumulate((e.requests.get(name, 0) for e in running), initial=whole - used.get(name, 0)))
        ends = (
            next((n for n, amount in enumerate(free) if amount >= whole / 2**step), -1) for step in range(_HALVINGS)
        )
        queued_s = sum(each.requests.get(name, 0) * each.left_s for each in jobs if each.waits_for_room) / whole
        yield ResourceWait(resource=name, queued_s=queued_s, free_in_s=tuple(times_s[each] for each in ends))
