"""A whole fleet on a virtual clock. The Constellation and the plane are the real ones, less gRPC and the disk."""

import asyncio
import copy
import itertools
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

from constellation.core.ledger.identity import LedgerIdentity, WentBack
from constellation.core.timing import Timing
from constellation.files.store import FileStore
from constellation.journal.errors import JournalError
from constellation.journal.history.archive import FolderArchive
from constellation.journal.image import Image
from constellation.journal.interface import new_identity
from constellation.journal.opening import restore_in_place, restored
from constellation.server.leader_term import LeaderTerm
from constellation.server.settings import Settings
from fleet.core import plane
from fleet.server.service import FleetService
from orbit_api import (
    Autoscaler,
    OrbitError,
    Pace,
    Percents,
    Proposal,
    Reason,
    Restart,
    Spread,
    wire,
)
from orbit_api.reporting.inventory import Identity
from orbit_api.v1 import constellation_pb2
from tests.faults.stand_ins import ANYONE, LINEAGE, REPORT_S, Disk, Machine, Network, PlaneChannel
from tests.faults.virtual_time import AtOnce
from tests.harness.making import OpenCluster, all_capsules, inside, quota, work

TEAMS = ("a", "b")
TROUBLE_S = 450
CALM_S = 120


class World:
    """`check(world, cluster)` gives what to call after commits."""

    def __init__(self, seed, plane_is, check):
        self.seed, self.plane_is, self._check = seed, plane_is, check
        self.loop, self._rng = asyncio.get_running_loop(), random.Random(seed)
        self.image = Image(LedgerIdentity("c", "id", LINEAGE), 0)
        self.machines = [Machine(self, number) for number in range(5)]
        self.plane_network = Network(self, "plane")
        self.load_milli = 1000
        self.commits, self.answers, self.ordered = [], {}, {}
        self._run_indexes = {}  # By run id.
        self._forgotten = set()  # Run ids from the history that was lost when a snapshot was put back unannounced.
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
            copies = (each for other in self.machines for each in other.live_jobs() if each.module.outlasts_loss)
            twins = [each for each in copies if each.capsule.key == order.capsule.key]
            assert all(each.run_id in self._forgotten for each in twins), "a job has two live copies"
            assert order.run_id not in self.ordered, "one run of a job was started twice"
            assert order.capsule.key not in self.over, "a job that had finished ran again after a restore"
        self._run_indexes[order.run_id] = order.capsule.run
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
            self._interrupt(),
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
                ledger.follow(self._check(self, inside(term.cluster)))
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
            lambda: 1e9 + self.loop.time(),
            FileStore(Path("/no/such/folder"), 0, 3600),
            FolderArchive(Path("/no/such/folder")),
        )

    async def _serve_an_empty_ledger(self):
        async def ready():
            self._wrong_term = term

        disk = Disk(Image(new_identity("c"), 0), 1)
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
        # Until then its indexes come round again, so a new run may get an id that the lost history gave out.
        self.ordered = {run: to for run, to in self.ordered.items() if self._run_indexes[run] <= image.index}
        self._forgotten |= {each.run_id for machine in self.machines for each in machine.live_jobs()}
        self.image, self._quiet_until_s = image, self.loop.time() + 10 * REPORT_S
        for machine in self.machines:
            machine.cut_off = False
        return epoch

    def _note_what_is_over(self):
        cluster = OpenCluster(self.image.load("disk"), identity=self.image.head)
        placed = (each for each in all_capsules(cluster.state) if each.holds_room)
        self.over |= {each.key for each in placed if cluster.run_id(each) in self.finished}

    def _note_commit(self, changes):
        """A job may start again once a person has released it, or it has been replaced by another."""
        self.commits += changes.entries
        for write in (each for each in changes.capsules if not each.split_from):
            capsule, before = write.record, write.before
            if not before or capsule.reason_code is Reason.RELEASED or capsule.revision != before.revision:
                self.over -= {each.key for each in capsule.singles()}

    async def _interrupt(self):
        """People cancel work and try it again, and drain nodes."""
        rng, pb = random.Random(f"{self.seed} interruptions"), constellation_pb2
        while self.is_troubled:
            named, node = {"team": rng.choice(TEAMS), "mission": f"m{rng.randrange(3)}"}, rng.choice(self.machines).node
            cancel, retry = ("Cancel", pb.CancelRequest(**named)), ("Retry", pb.RetryRequest(**named))
            drain = "Drain", pb.DrainRequest(node=node.name, evict_jobs=True)
            for method, request in rng.choice(
                [[cancel, retry], [drain, ("Cordon", pb.CordonRequest(node=node.name, cordoned=False))]]
            ):
                while True:
                    with suppress(OrbitError):
                        await getattr(self.serving.service, method)(request, ANYONE)
                        break
                    await asyncio.sleep(1)
            await asyncio.sleep(rng.uniform(2, 15))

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
                if rng.random() < 0.05:
                    machine.fill_disk(rng.uniform(1, 20))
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
        kinds += [{"restart": Restart.NEVER, "requeue_if_lost": True}]
        sizes = {"cpu": rng.choice([1, 2]), "gpu": rng.choice([None, None, 0.5, 1]), "replicas": rng.randint(1, 3)}
        spec = work(
            name, f"v{rng.randrange(3)}", team=team, priority=rng.choice([0, 0, 1]), **sizes, **rng.choice(kinds)
        )
    proposal = wire.encode(Proposal(spec, request_id=request_id), constellation_pb2.Proposal)
    return "Apply", constellation_pb2.ApplyRequest(proposals=[proposal])
