"""What the simulation has in place of a disk, a network, a node and the channel to the plane. Each can fail."""

import asyncio
import itertools
import random
from contextlib import aclosing, suppress
from dataclasses import replace

from constellation.agent.orders import OrderStream, left_after, supersedes
from constellation.journal.errors import JournalError
from constellation.journal.image import Image
from orbit_api import (
    CapsuleState,
    Execution,
    NameTaken,
    OrbitError,
    Usage,
    wire,
)
from orbit_api.model.agents import LedgerPosition, NodeReport, RunReport
from orbit_api.net.callers import Caller
from orbit_api.rules.constraints import DISK_PRESSURE
from orbit_api.v1 import agents_pb2, fleet_pb2
from tests.harness.making import node

ANYONE = Caller()
LINEAGE = "lineage"
REPORT_S = 3
JOB_S = 7


class Disk:
    """One process's handle on the stored bytes. After a crash, its write in flight may or may not land."""

    is_shared = has_upkeep = False

    def __init__(self, image, epoch):
        self.image, self.head, self.epoch = image, image.head, epoch
        self.drops_writes = False

    def load(self):
        return Image.from_bytes(self.image.to_bytes(), "disk").load("disk")

    def replace(self, image):
        vars(self.image).update(vars(image))
        self.head = image.head

    def append(self, entries):
        if self.drops_writes:
            raise JournalError("crashed")
        self.image.add(Image.of_changes(self.head, entries))


class Network:
    """Each user has its own, with its own dice, so that one's traffic cannot change another's luck."""

    def __init__(self, world, name):
        self.rng, self._world = random.Random(f"{world.seed} {name}"), world

    async def call(self, deliver):
        """Raises OrbitError if no answer comes back. The request may still arrive, late or twice."""
        troubled, rng = self._world.is_troubled, self.rng

        async def arrive(delay_s):
            await asyncio.sleep(delay_s)
            with suppress(OrbitError):
                return await deliver()

        if troubled and rng.random() < 0.15:
            self._world.spawn(arrive(rng.uniform(0, 8)))
        reply = None if troubled and rng.random() < 0.15 else await arrive(rng.uniform(0.001, 0.05))
        if reply is None or (troubled and rng.random() < 0.1):
            raise OrbitError("no answer")
        return reply


class Machine:
    """It obeys by the real agent's rules, and keeps nothing of a run that it has let go.

    A job ends after some seconds, and a service shares its Mission's load. A run that is told to stop takes a while.
    While its disk is full it takes no work, and one of its jobs fails for that. Its runs go on while it is cut off.
    """

    def __init__(self, world, number):
        self.node = node(f"n{number}", 6, gpu=2, agent=f"agent-{number}", labels={"zone": f"z{number % 2}"})
        self.runs, self.unknown = {}, []
        self.cut_off = False
        self._full_until_s = 0
        self._stopping = {}  # By run id: its order, and when it will be gone.
        self._failed = set()
        self._obeyed, self._left, self._joined = LedgerPosition(), (), ""
        self._world, self._network = world, Network(world, self.node.name)

    async def report(self):
        for sequence in itertools.count(1):
            runs = [self._status(order, since_s, sequence) for order, since_s in self.runs.values()]
            runs += [RunReport(run_id=each, state=CapsuleState.STOPPING) for each in self.stopping()]
            is_full = self._world.loop.time() < self._full_until_s
            report = NodeReport(
                node=replace(self.node, taints=(DISK_PRESSURE,) * is_full),
                session="s",
                sequence=sequence,
                constellation="c" if runs else "",
                runs=(*runs, *(RunReport(run_id=each, unknown=True) for each in self.unknown)),
                obeyed=self._obeyed,
                left=self._left,
            )
            request = wire.encode(report, agents_pb2.ReportRequest)
            with suppress(OrbitError):
                if not self.cut_off:
                    call = self._network.call(lambda request=request: self._world.listening.Report(request, ANYONE))
                    self._joined = (await call).ledger_id
            await asyncio.sleep(REPORT_S * self._network.rng.uniform(0.8, 0.95))

    def stopping(self):
        self._stopping = {each: run for each, run in self._stopping.items() if self._world.loop.time() < run[1]}
        return self._stopping

    def live_jobs(self):
        running = [order for order, since_s in self.runs.values() if not self._has_ended(order, since_s)]
        return [each for each in (*running, *(order for order, _ in self.stopping().values())) if each.module.is_job]

    def fill_disk(self, for_s):
        self._full_until_s = self._world.loop.time() + for_s
        self._failed.update(each.run_id for each in self.live_jobs()[:1])

    async def follow(self):
        while True:
            with suppress(OrbitError):
                if self._joined and not self.cut_off:
                    await self._follow_stream(OrderStream())
            self._joined = ""
            await asyncio.sleep(self._network.rng.uniform(0.3, 2))

    async def _follow_stream(self, stream):
        request = agents_pb2.FollowRequest(node=self.node.name, agent=self.node.agent, ledger_id=self._joined)
        async with aclosing(self._world.listening.Follow(request, ANYONE)) as messages:
            async for message in messages:
                if self.cut_off:
                    return
                if stream.take(message) and supersedes(position := stream.position, self._obeyed):
                    assert position.lineage == LINEAGE or not self.runs, "another ledger stopped this one's work"
                    self._obeyed, self._left = position, left_after(position, self._obeyed, self._left)
                    self._obey(stream.orders)

    def _obey(self, orders):
        self.unknown = [each for each, order in orders.items() if order.capsule.unaccounted and each not in self.runs]
        for run_id in self.runs.keys() - orders.keys():
            if not self._has_ended(*(run := self.runs.pop(run_id))):
                grace_s = random.Random(run_id).choice([0, 1, 6])
                self._stopping[run_id] = run[0], self._world.loop.time() + grace_s
        for run_id, order in orders.items():
            if run_id not in self.runs and run_id not in self.unknown:
                self._stopping.pop(run_id, None)  # The real agent starts it afresh once it is gone.
                self._world.starting(order, self)
                self.runs[run_id] = order, self._world.loop.time()

    def _has_ended(self, order, since_s):
        return order.module.is_job and (self._world.loop.time() - since_s > JOB_S or order.run_id in self._failed)

    def _status(self, order, since_s, sample):
        world, age_s = self._world, self._world.loop.time() - since_s
        if self._has_ended(order, since_s):
            world.finished.add(order.run_id)
            if order.run_id in self._failed:
                return RunReport(run_id=order.run_id, state=CapsuleState.FAILED, reason="the disk was full")
            return RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED, execution=Execution(exit_code=0))
        mission = order.capsule.team, order.capsule.mission
        siblings = sum(
            (o.capsule.team, o.capsule.mission) == mission for m in world.machines for o, _ in m.runs.values()
        )
        usage = Usage(cpu_milli=world.load_milli // siblings, sample=sample)
        over_in_s = max(limit_s - age_s, 0) if (limit_s := order.module.time_limit_s) else None
        execution = Execution(ready=age_s > 1, usage=usage)
        return RunReport(run_id=order.run_id, state=CapsuleState.RUNNING, execution=execution, over_in_s=over_in_s)


class PlaneChannel:
    """What the real Reporter takes for a gRPC channel."""

    def __init__(self, world):
        self._world = world

    def unary_unary(self, path, **_):
        async def call(request, timeout, metadata):  # noqa: ASYNC109 (gRPC's own name for it)
            world, method = self._world, path.rpartition("/")[2]
            if world.plane_is == "up":
                return await world.plane_network.call(lambda: getattr(world.plane, method)(request, ANYONE))
            await asyncio.sleep(world.plane_network.rng.uniform(0, timeout))
            if world.plane_is == "lying" and world.plane_network.rng.random() < 0.5:
                return fleet_pb2.PlacementHintResponse(hint={"constellation": "elsewhere", "score": 9})
            raise NameTaken("it is another's") if world.plane_is == "lying" else OrbitError("no connection")

        return call

    async def close(self):
        pass
