"""Shares out an allocation's CPUs and GPUs among its steps. This module does no I/O.

The keeper of the first capsule decides for all nodes, so that two steps never each hold part of what the other needs.
"""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from orbit_api.model.control import ControlResult, StepEnd, StepRequest, StepShare
from orbit_api.model.execution import Step
from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.slurm_notation import spell_hosts

_MOST_HOST_LIST = 256


class _Free(NamedTuple):
    cpus: int
    gpus: tuple[int, ...]


class _Live(NamedTuple):
    request: StepRequest
    step: Step
    shares: tuple[StepShare, ...]


class Steps:
    """Each node has `cpus` CPUs and `gpus` GPUs."""

    def __init__(self, nodes: Sequence[str], cpus: int, gpus: int) -> None:
        self._nodes = nodes
        self._whole = _Free(cpus, tuple(range(gpus)))
        self._live: dict[str, _Live] = {}
        self._ended = deque[Step](maxlen=limits.STEPS_KEPT)
        self._next = 0

    def latest(self) -> tuple[Step, ...]:
        steps = sorted((*self._ended, *(each.step for each in self._live.values())), key=lambda each: each.number)
        return tuple(steps[-limits.STEPS_KEPT :])

    def begin(self, request: StepRequest, now_s: float) -> ControlResult:
        """Starts a step.

        Returns no shares while other steps block it, and raises TransferFailed if it can never fit.
        """
        if request.id not in self._live:
            if not self._nodes:
                raise TransferFailed("it is not an allocation, so it has no steps")
            empty = [self._whole] * len(self._nodes)
            if not (ideal := self._shares(request, empty)):
                raise TransferFailed(self._why_never(request))
            shares = ideal if request.overlaps else self._shares(request, self._free())
            if not shares or len(self._live) >= limits.STEPS_AT_ONCE:
                return ControlResult()
            step = Step(
                number=self._next,
                name=request.name,
                nodes=spell_hosts(self._nodes[each.rank] for each in shares)[:_MOST_HOST_LIST],
                tasks=request.tasks,
                cpus=sum(each.cpus for each in shares),
                started_s=now_s,
            )
            self._live[request.id], self._next = _Live(request, step, shares), self._next + 1
        return ControlResult(step=self._live[request.id].step.number, shares=self._live[request.id].shares)

    def end(self, end: StepEnd, now_s: float) -> bool:
        """Ends a step. Returns False if the step had already ended."""
        for token, live in self._live.items():
            if live.step.number == end.number:
                self._ended.append(replace(live.step, ended_s=now_s, exit_code=end.exit_code, signal=end.signal))
                del self._live[token]
                return True
        return False

    def _free(self) -> list[_Free]:
        free = [self._whole] * len(self._nodes)
        for request, _, shares in (each for each in self._live.values() if not each.request.overlaps):
            for share in shares:
                cpus, gpus = free[share.rank]
                taken = share.gpus if _reserves_gpus(request) else ()
                free[share.rank] = _Free(cpus - share.cpus, tuple(each for each in gpus if each not in taken))
        return free

    def _shares(self, request: StepRequest, free: Sequence[_Free]) -> tuple[StepShare, ...]:
        """Places a step on as many nodes as allowed, lowest ranks first, and spreads its tasks as evenly as it can."""
        room = {rank: count for rank, each in enumerate(free) if (count := self._room_for(request, each))}
        if not room.keys() >= set(request.required):
            return ()
        others = [each for each in room if each not in request.required and each not in request.excluded]
        most = min(request.most_nodes, request.tasks)
        for order in (others, sorted(others, key=lambda each: -room[each])):
            ranks = sorted({*request.required, *order[: max(most - len(request.required), 0)]})
            if request.least_nodes <= len(ranks) <= most and sum(map(room.__getitem__, ranks)) >= request.tasks:
                counts = _spread(request.tasks, {rank: room[rank] for rank in ranks})
                return tuple(self._share(request, rank, counts[rank], free[rank]) for rank in ranks)
        return ()

    def _room_for(self, request: StepRequest, free: _Free) -> int:
        """How many of the step's tasks fit on a node."""
        is_busy = free.cpus < (request.cpus_per_task or self._whole.cpus) and not (
            request.overcommits and free == self._whole
        )
        if is_busy or len(free.gpus) < (request.gpus_per_node or 0):
            return 0
        counts = [request.tasks if request.overcommits else free.cpus // (request.cpus_per_task or 1)]
        counts += [len(free.gpus) // request.gpus_per_task] if request.gpus_per_task else []
        return min([*counts, request.tasks_per_node or request.tasks])

    def _share(self, request: StepRequest, rank: int, tasks: int, free: _Free) -> StepShare:
        count = tasks * request.gpus_per_task or request.gpus_per_node
        gpus = free.gpus[:count] if _reserves_gpus(request) else self._whole.gpus
        return StepShare(
            rank=rank, tasks=tasks, cpus=min(tasks * request.cpus_per_task or free.cpus, free.cpus), gpus=gpus
        )

    def _why_never(self, request: StepRequest) -> str:
        if self._shares(replace(request, gpus_per_node=None, gpus_per_task=0), [self._whole] * len(self._nodes)):
            return (
                f"Invalid generic resource (gres) specification: the job has {len(self._whole.gpus)} GPUs on each node"
            )
        if self._shares(replace(request, overcommits=True), [self._whole] * len(self._nodes)):
            return "More processors requested than permitted"
        return "Requested node configuration is not available"


def _reserves_gpus(request: StepRequest) -> bool:
    return bool(request.gpus_per_task) or request.gpus_per_node is not None


def _spread(tasks: int, room: dict[int, int]) -> dict[int, int]:
    """Assigns each task to the node with the fewest tasks so far. Ties go to the lowest rank."""
    counts, emptiest = dict.fromkeys(room, 0), [(0, rank) for rank in room]
    for _ in range(tasks):
        count, rank = heapq.heappop(emptiest)
        counts[rank] = count + 1
        if count + 1 < room[rank]:
            heapq.heappush(emptiest, (count + 1, rank))
    return counts
