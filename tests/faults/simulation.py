"""A whole fleet on a virtual clock. The Constellation and the plane are the real ones, less gRPC and the disk."""

import asyncio
import itertools
import random
import selectors
from contextlib import aclosing, suppress

from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.timing import Timing
from constellation.journal.base import JournalError
from constellation.journal.image import Image
from constellation.reporting.inventory import Identity
from constellation.server.leader_term import LeaderTerm
from constellation.server.settings import Settings
from fleet.core import plane
from fleet.server.service import FleetService
from orbit_api import (
    Autoscaler,
    CapsuleState,
    Execution,
    NameTaken,
    OrbitError,
    Pace,
    Percents,
    Proposal,
    Restart,
    Usage,
    wire,
)
from orbit_api.model.agents import NodeReport, Order, RunReport
from orbit_api.transport.callers import Caller
from orbit_api.v1 import agents_pb2, constellation_pb2, fleet_pb2
from tests.making import node, quota, work

ANYONE = Caller()
TEAMS = ("a", "b")
TROUBLE_S = 45
CALM_S = 30


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where it would sleep, its clock jumps. Work for a thread runs in line, after a delay."""

    def __init__(self):
        self.now_s = 0.0
        loop = self

        class Jumping(selectors.SelectSelector):
            def select(self, timeout=None):
                if timeout:  # Adding it would round differently for each mix of timers.
                    loop.now_s = loop._scheduled[0].when()
                return []

        super().__init__(Jumping())

    def time(self):
        return self.now_s

    def run_in_executor(self, _executor, function, *arguments):
        async def later():
            await asyncio.sleep(0.0317)
            return function(*arguments)

        return self.create_task(later())


class Disk:
    """One process's handle on the stored bytes. After a crash, its write in flight may or may not land."""

    is_shared = False

    def __init__(self, image, epoch):
        self.image, self.head, self.epoch = image, image.head, epoch
        self.drops_writes = False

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
    """It runs what it is ordered to. A job ends after some seconds, and a service shares its Mission's load."""

    def __init__(self, world, name):
        self.node = node(name, 6, gpu=2, agent=f"agent-{name}")
        self.runs = {}
        self.cut_off = False
        self._world, self._network = world, Network(world, name)

    async def report(self):
        for sequence in itertools.count(1):
            runs = tuple(self._status(order, since_s, sequence) for order, since_s in self.runs.values())
            request = wire.encode(
                NodeReport(node=self.node, session="s", sequence=sequence, runs=runs), agents_pb2.ReportRequest
            )
            with suppress(OrbitError):
                if not self.cut_off:
                    await self._network.call(lambda request=request: self._world.serving.agents.Report(request, ANYONE))
            await asyncio.sleep(self._network.rng.uniform(0.8, 0.95))

    async def follow(self):
        request = agents_pb2.FollowRequest(node=self.node.name, agent=self.node.agent)
        while True:
            with suppress(OrbitError):
                async with aclosing(self._world.serving.agents.Follow(request, ANYONE)) as stream:
                    async for message in stream:
                        if self.cut_off:
                            break
                        self._obey(wire.decode_all(Order, message.orders, "orders"))
            await asyncio.sleep(self._network.rng.uniform(0.3, 1))

    def _obey(self, orders):
        for order in orders:
            assert order.capsule.run <= self._world.image.index, "an order left before it was durable"
            assert self._world.ordered.setdefault(order.run_id, self) is self, "one run was given to two nodes"
        now_s = self._world.loop.time()
        self.runs = {order.run_id: self.runs.get(order.run_id, (order, now_s)) for order in orders}

    def _status(self, order, since_s, sample):
        world, age_s = self._world, self._world.loop.time() - since_s
        if order.module.is_job and age_s > 4:
            return RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED, execution=Execution(exit_code=0))
        siblings = sum(
            each.capsule.key[:2] == order.capsule.key[:2] for m in world.machines for each, _ in m.runs.values()
        )
        usage = Usage(cpu_milli=world.load_milli // siblings, sample=sample)
        return RunReport(
            run_id=order.run_id, state=CapsuleState.RUNNING, execution=Execution(ready=age_s > 1, usage=usage)
        )


class PlaneChannel:
    """What the real Reporter takes for a gRPC channel."""

    def __init__(self, world):
        self._world = world

    def unary_unary(self, path, **_):
        async def call(request, timeout):  # noqa: ASYNC109 (gRPC's own name for it)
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


class World:
    """`check(world, entry)` is called after every commit."""

    def __init__(self, seed, plane_is, check):
        self.seed, self.plane_is, self._check = seed, plane_is, check
        self.loop, self._rng = asyncio.get_running_loop(), random.Random(seed)
        self.image = Image(LedgerIdentity("c", "id", "lineage"), 0, {})
        self.machines = [Machine(self, f"n{number}") for number in range(5)]
        self.plane_network = Network(self, "plane")
        self.load_milli = 1000
        self.commits, self.answers, self.ordered = [], {}, {}
        self.term = None
        self.is_troubled = True
        self._tasks = set()
        self._failure = self.loop.create_future()
        self._new_plane()

    @property
    def serving(self):
        if not self.term:
            raise OrbitError("no connection")
        return self.term

    def spawn(self, work):
        def done(task):
            self._tasks.discard(task)
            if not task.cancelled() and task.exception() and not self._failure.done():
                self._failure.set_exception(task.exception())

        self._tasks.add(task := self.loop.create_task(work))
        task.add_done_callback(done)
        return task

    async def run(self):
        for machine in self.machines:
            self.spawn(machine.report()), self.spawn(machine.follow())
        for each in (self._serve(), self._cut_machines_off(), self._restart_planes(), *map(self._submit, TEAMS)):
            self.spawn(each)
        await asyncio.wait([self._failure], timeout=TROUBLE_S)
        self.is_troubled = False
        await asyncio.wait([self._failure], timeout=CALM_S)
        if self._failure.done():
            self._failure.result()

    async def _serve(self):
        settings = Settings(
            name="c",
            planes=["plane"],
            report_every_s=4,
            timing=Timing(collect_every_s=1, grace_s=6, keep_finished_s=15),
        )
        for epoch in itertools.count(1):
            disk, identity = Disk(self.image, epoch), Identity(name="c", id="id", epoch=epoch)
            ledger = Image.from_bytes(self.image.to_bytes(), "disk").load("disk")
            assert all(outcome.index <= ledger.index for outcome in self.answers.values()), "a write was lost"
            term = LeaderTerm(
                settings,
                ledger,
                disk,
                lambda identity=identity: identity,
                lambda _: PlaneChannel(self),
                1e9 + self.loop.time(),
            )
            ledger.follow(lambda entry: self.commits.append(entry.commit))
            ledger.follow(self._check(self, term.cluster))

            async def ready(term=term):
                self.term = term

            running = self.spawn(self._until_it_crashes(term, ready))
            await asyncio.sleep(self._rng.uniform(3, 40))
            if not self.is_troubled:
                return
            self.term, disk.drops_writes = None, self._rng.random() < 0.5
            running.cancel()
            await asyncio.sleep(self._rng.uniform(0.1, 4))

    async def _until_it_crashes(self, term, ready):
        with suppress(JournalError):
            await term.run(ready)

    async def _cut_machines_off(self):
        rng = random.Random(f"{self.seed} cuts")
        while self.is_troubled:
            for machine in self.machines:
                machine.cut_off = rng.random() < 0.2
            self.load_milli = rng.choice([200, 1000, 2500])
            await asyncio.sleep(min(rng.uniform(2, 14), TROUBLE_S + 0.1 - self.loop.time()))
        for machine in self.machines:
            machine.cut_off = False

    async def _restart_planes(self):
        while self.loop.time() < TROUBLE_S - 15:
            await asyncio.sleep(self.plane_network.rng.uniform(5, 15))
            self._new_plane()

    def _new_plane(self):
        self.plane = FleetService(plane.Plane(plane.PlaneTiming(), self.loop.time()))

    async def _submit(self, team):
        """Each request is sent until it is answered. Copies of it may arrive long after."""
        network = Network(self, team)
        for number in itertools.count():
            if not self.is_troubled:
                return
            method, request = _random_request(network.rng, team, f"{team}{number}")

            async def deliver(method=method, request=request, number=number):
                reply = await getattr(self.serving.service, method)(request, ANYONE)
                outcome = reply.outcomes[0] if method == "Apply" else reply.outcome
                assert outcome.index <= self.image.index, "an answer left before it was durable"
                assert self.answers.setdefault((team, number), outcome) == outcome, "a retry got another answer"
                return reply

            while True:
                with suppress(OrbitError):
                    await network.call(deliver)
                    break
                await asyncio.sleep(network.rng.uniform(0.1, 0.5))
            await asyncio.sleep(network.rng.uniform(0, 4))


def _random_request(rng, team, request_id):
    name, roll = f"m{rng.randrange(3)}", rng.random()
    if roll < 0.1:
        return "Delete", constellation_pb2.DeleteRequest(
            ref={"kind": "KIND_MISSION", "name": name, "team": team}, request_id=request_id
        )
    if roll < 0.2:
        return "Scale", constellation_pb2.ScaleRequest(
            mission=name, team=team, replicas=rng.randint(0, 4), request_id=request_id
        )
    if roll < 0.3:
        spec = quota(team, cpu=rng.randint(6, 14), pods=rng.randint(6, 14))
    elif roll < 0.45:
        spec = Autoscaler(name=name, team=team, max_replicas=5, utilization=Percents(cpu=50), down=Pace(window_s=3))
    else:
        kinds = [{}, {}, {"restart": Restart.NEVER}, {"restart": Restart.NEVER, "completions": 3}, {"gang": True}]
        sizes = {"cpu": rng.choice([1, 2]), "gpu": rng.choice([None, None, 0.5, 1]), "replicas": rng.randint(1, 3)}
        spec = work(
            name, f"v{rng.randrange(3)}", team=team, priority=rng.choice([0, 0, 1]), **sizes, **rng.choice(kinds)
        )
    proposal = wire.encode(Proposal(spec, request_id=request_id), constellation_pb2.Proposal)
    return "Apply", constellation_pb2.ApplyRequest(proposals=[proposal])
