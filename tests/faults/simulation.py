"""A whole fleet on a virtual clock. The Constellation and the plane are the real ones, less gRPC and the disk."""

import asyncio
import copy
import itertools
import random
import selectors
from collections import Counter
from contextlib import aclosing, suppress
from pathlib import Path

from constellation.agent.orders import OrderStream, advanced
from constellation.core.cluster import Cluster
from constellation.core.ledger.identity import LedgerIdentity, WentBack
from constellation.core.timing import Timing
from constellation.file_store import FileStore
from constellation.journal.base import JournalError, new_identity
from constellation.journal.image import Image
from constellation.journal.opening import restore_in_place, restored
from constellation.reporting.inventory import Identity
from constellation.server.leader_term import LeaderTerm
from constellation.server.settings import Settings
from fleet.core import plane
from fleet.core.steps import finished
from fleet.server.service import FleetService
from orbit_api import (
    Autoscaler,
    Capsule,
    CapsuleState,
    Execution,
    NameTaken,
    OrbitError,
    Pace,
    Percents,
    Proposal,
    Restart,
    Spread,
    Usage,
    features,
    wire,
)
from orbit_api.model.agents import LedgerPosition, NodeReport, RunReport
from orbit_api.transport.callers import Caller
from orbit_api.v1 import agents_pb2, constellation_pb2, fleet_pb2
from tests.making import node, quota, work

ANYONE = Caller()
LINEAGE = "lineage"
TEAMS = ("a", "b")
TROUBLE_S = 450
CALM_S = 120
REPORT_S = 3


class AtOnce:
    """A plane's real turns go by the real clock, and a seed would then not repeat itself."""

    async def run(self, steps):
        return finished(steps)


class Moment(float):
    """Timers for one time fire in the order in which they were set. In a plain heap, that rests on all other timers."""

    _numbers = itertools.count()

    def __init__(self, _):
        self.rank = float(self), next(self._numbers)

    def __lt__(self, other):
        return self.rank < other.rank if isinstance(other, Moment) else float(self) < other


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where it would sleep, its clock jumps. Work for a thread runs in line, after a delay."""

    def __init__(self):
        self.now_s = 0.0
        loop = self

        class Jumping(selectors.SelectSelector):
            def select(self, timeout=None):
                if timeout:  # Adding it would round differently for each mix of timers.
                    loop.now_s = float(loop._scheduled[0].when())
                return []

        super().__init__(Jumping())

    def time(self):
        return self.now_s

    def call_at(self, when, *arguments, **settings):
        return super().call_at(Moment(when), *arguments, **settings)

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

    A job ends after some seconds, and a service shares its Mission's load.
    """

    def __init__(self, world, number):
        self.node = node(f"n{number}", 6, gpu=2, agent=f"agent-{number}", labels={"zone": f"z{number % 2}"})
        self.runs, self.unknown = {}, []
        self.cut_off = False
        self._obeyed, self._joined = LedgerPosition(), ""
        self._world, self._network = world, Network(world, self.node.name)

    async def report(self):
        for sequence in itertools.count(1):
            runs = [self._status(order, since_s, sequence) for order, since_s in self.runs.values()]
            report = NodeReport(
                node=self.node,
                session="s",
                sequence=sequence,
                constellation="c" if self.runs else "",
                runs=(*runs, *(RunReport(run_id=each, unknown=True) for each in self.unknown)),
                features=features.SUPPORTED,
                obeyed=self._obeyed,
            )
            request = wire.encode(report, agents_pb2.ReportRequest)
            with suppress(OrbitError):
                if not self.cut_off:
                    call = self._network.call(lambda request=request: self._world.listening.Report(request, ANYONE))
                    self._joined = (await call).ledger_id
            await asyncio.sleep(REPORT_S * self._network.rng.uniform(0.8, 0.95))

    async def follow(self):
        while True:
            with suppress(OrbitError):
                if self._joined and not self.cut_off:
                    await self._follow_stream(OrderStream(self._joined))
            self._joined = ""
            await asyncio.sleep(self._network.rng.uniform(0.3, 2))

    async def _follow_stream(self, stream):
        request = agents_pb2.FollowRequest(
            node=self.node.name, agent=self.node.agent, ledger_id=self._joined, features=features.SUPPORTED
        )
        async with aclosing(self._world.listening.Follow(request, ANYONE)) as messages:
            async for message in messages:
                if self.cut_off:
                    return
                if stream.take(message) and (position := advanced(self._obeyed, stream.position)):
                    assert position.lineage == LINEAGE or not self.runs, "another ledger stopped this one's work"
                    self._obeyed = position
                    self._obey(stream.orders)

    def _obey(self, orders):
        self.unknown = [each for each, order in orders.items() if order.capsule.unaccounted and each not in self.runs]
        self.runs = {each: run for each, run in self.runs.items() if each in orders}
        for run_id, order in orders.items():
            if run_id not in self.runs and run_id not in self.unknown:
                self._world.starting(order, self)
                self.runs[run_id] = order, self._world.loop.time()

    def _status(self, order, since_s, sample):
        world, age_s = self._world, self._world.loop.time() - since_s
        if order.module.is_job and age_s > 7:
            world.finished.add(order.run_id)
            return RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED, execution=Execution(exit_code=0))
        mission = order.capsule.team, order.capsule.mission
        siblings = sum(
            (o.capsule.team, o.capsule.mission) == mission for m in world.machines for o, _ in m.runs.values()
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
        self.image = Image(LedgerIdentity("c", "id", LINEAGE), 0, {})
        self.machines = [Machine(self, number) for number in range(5)]
        self.plane_network = Network(self, "plane")
        self.load_milli = 1000
        self.commits, self.answers, self.ordered = [], {}, {}
        self._service_runs = {}  # The index of each, by run id.
        self.finished = set()  # Run ids.
        self.over = set()  # Jobs that a restored ledger has as placed, and that have in truth finished.
        self.faults = Counter()
        self.term = self._wrong_term = None
        self._quiet_until_s = 0
        self.is_troubled = True
        self._tasks = set()
        self._failure = self.loop.create_future()
        self._new_plane()

    @property
    def serving(self):
        if not self.term:
            raise OrbitError("no connection")
        return self.term

    @property
    def listening(self):
        """What agents reach."""
        return (self._wrong_term or self.serving).agents

    def starting(self, order, machine):
        assert order.capsule.run <= self.image.index, "an order left before it was durable"
        if order.module.restart is Restart.NEVER:
            assert order.run_id not in self.ordered, "one run of a job was started twice"
            assert order.capsule.key not in self.over, "a job that had finished ran again after a restore"
        else:
            self._service_runs[order.run_id] = order.capsule.run
        assert self.ordered.setdefault(order.run_id, machine) is machine, "one run was given to two nodes"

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
        for each in (
            self._serve(),
            self._cut_machines_off(),
            self._restart_planes(),
            self._release(),
            *map(self._submit, TEAMS),
        ):
            self.spawn(each)
        await asyncio.wait([self._failure], timeout=TROUBLE_S)
        self.is_troubled = False
        await asyncio.wait([self._failure], timeout=CALM_S)
        if self._failure.done():
            self._failure.result()

    async def _serve(self):
        """One process after another. Between them, an operator may restore a backup, or make a mistake."""
        backup, epoch = None, 0
        while True:
            disk = Disk(self.image, epoch := epoch + 1)
            running = self.spawn(self._lead(disk))
            await asyncio.sleep(max(self._rng.uniform(3, 60), self._quiet_until_s - self.loop.time()))
            if self._rng.random() < 0.5:
                backup = copy.deepcopy(self.image), epoch
                await asyncio.sleep(self._rng.uniform(3, 30))
            if not self.is_troubled:
                return
            self.term, disk.drops_writes = None, self._rng.random() < 0.5
            running.cancel()
            await asyncio.sleep(self._rng.uniform(0.1, 4))
            fault = self._rng.choice(["crash", "crash", "wrong ledger", *["restore", "snapshot"] * bool(backup)])
            self.faults[fault] += 1
            if fault == "wrong ledger":
                await self._serve_an_empty_ledger()
            elif fault != "crash":
                epoch = self._go_back_to(*backup, by_restore=fault == "restore")
                backup = None

    async def _lead(self, disk):
        async def ready():
            self.term = term

        with suppress(JournalError):
            while True:
                term = self._new_term(disk, ledger := disk.load(), planes=["plane"])
                assert all(outcome.index <= ledger.index for outcome in self.answers.values()), "a write was lost"
                ledger.follow(self._note_commit)
                ledger.follow(self._check(self, term.cluster))
                with suppress(WentBack):
                    await term.run(ready)
                self.term = None
                self.faults["noticed"] += 1
                restore_in_place(disk)
                self._note_what_is_over()

    def _new_term(self, disk, ledger, planes=()):
        timing = Timing(collect_every_s=REPORT_S, grace_s=15, keep_finished_s=15)
        settings = Settings(name="c", planes=planes, report_every_s=10, timing=timing)
        identity = Identity(name="c", id=disk.head.id, epoch=disk.epoch)
        return LeaderTerm(
            settings,
            ledger,
            disk,
            lambda: identity,
            lambda _: PlaneChannel(self),
            1e9 + self.loop.time(),
            FileStore(Path("/no/such/folder"), 0, 3600),
        )

    async def _serve_an_empty_ledger(self):
        async def ready():
            self._wrong_term = term

        disk = Disk(Image(new_identity("c"), 0, {}), 1)
        term = self._new_term(disk, disk.load())
        running = self.spawn(term.run(ready))
        await asyncio.sleep(self._rng.uniform(3, 20))
        self._wrong_term = None
        running.cancel()

    def _go_back_to(self, image, epoch, *, by_restore):
        """Returns the last epoch that the journal then knows of."""
        self.answers = {key: outcome for key, outcome in self.answers.items() if outcome.index <= image.index}
        self.over.clear()
        if by_restore:
            self.image = restored(image.head, image.load("backup"))
            self._note_what_is_over()
            return 0
        # A snapshot is noticed by the agents' first reports, so it is put back while they can be heard.
        # Until then its indexes come round again, so a service may get a run id that the lost history gave out.
        self.ordered = {run: to for run, to in self.ordered.items() if self._service_runs.get(run, 0) <= image.index}
        self.image, self._quiet_until_s = image, self.loop.time() + 10 * REPORT_S
        for machine in self.machines:
            machine.cut_off = False
        return epoch

    def _note_what_is_over(self):
        cluster = Cluster(self.image.load("disk"), identity=self.image.head)
        placed = (each for each in cluster.state.all_capsules() if each.holds_room)
        self.over |= {each.key for each in placed if cluster.run_id(each) in self.finished}

    def _note_commit(self, entry):
        """A job may start again once a person has released it, or it has been replaced by another."""
        self.commits.append(entry.commit)
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            capsule = event.record
            if isinstance(capsule, Capsule) and (
                not before or capsule.reason == "released" or capsule.revision != before.revision
            ):
                self.over.discard(capsule.key)

    async def _release(self):
        rng = random.Random(f"{self.seed} releases")
        while True:
            await asyncio.sleep(rng.uniform(10, 40))
            for team, number in itertools.product(TEAMS, range(3)):
                with suppress(OrbitError):
                    await self.serving.service.Release(
                        constellation_pb2.ReleaseRequest(team=team, mission=f"m{number}"), ANYONE
                    )

    async def _cut_machines_off(self):
        rng = random.Random(f"{self.seed} cuts")
        while self.is_troubled:
            for machine in self.machines:
                machine.cut_off = rng.random() < 0.2 and self.loop.time() > self._quiet_until_s
            self.load_milli = rng.choice([200, 1000, 2500])
            await asyncio.sleep(min(rng.uniform(4, 40), TROUBLE_S + 0.1 - self.loop.time()))
        for machine in self.machines:
            machine.cut_off = False

    async def _restart_planes(self):
        while self.loop.time() < TROUBLE_S - 15:
            await asyncio.sleep(self.plane_network.rng.uniform(5, 15))
            self._new_plane()

    def _new_plane(self):
        self.plane = FleetService(plane.Plane(plane.PlaneTiming(), self.loop.time()), AtOnce())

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
        kinds += [{"gang": True, "restart": Restart.NEVER}, {"spread": (Spread(key="zone"),)}]
        kinds += [{"spread": (Spread(at_most=1),), "restart": Restart.NEVER, "time_limit_s": 20}]
        sizes = {"cpu": rng.choice([1, 2]), "gpu": rng.choice([None, None, 0.5, 1]), "replicas": rng.randint(1, 3)}
        spec = work(
            name, f"v{rng.randrange(3)}", team=team, priority=rng.choice([0, 0, 1]), **sizes, **rng.choice(kinds)
        )
    proposal = wire.encode(Proposal(spec, request_id=request_id), constellation_pb2.Proposal)
    return "Apply", constellation_pb2.ApplyRequest(proposals=[proposal])
