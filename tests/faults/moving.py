"""Real Clusters and the real client code for moves, stepped one call at a time in an order that a seed decides.

Around each call a client may die, a request or its reply may be lost, and a Constellation may restart or be restored.
A request that seemed lost may arrive much later.
"""

import random
import threading
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from constellation.core.changes.capsules import Finish
from constellation.core.changes.holds import MarkUnaccounted
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.queries.listing import Selection
from constellation.journal.image import Image
from orbit_api import Answer, Hint, OrbitError, Proposal, Refused, Unreachable
from orbit_api.client.moves.locate import change_where_it_is
from orbit_api.client.moves.one_pass import Rebalancer
from orbit_api.model.moves import Taken, TargetAnswer
from orbit_cli.simulator.timed.moving import SimulatedSite
from tests.harness.making import OpenCluster, all_capsules, job, key, node, take_snapshot

NAMES = ("a", "b", "c")
MISSIONS = 14


class Died(BaseException):
    pass


class Actor:
    """A client's code in a thread, which goes on only when it is told to, as far as its next pause."""

    def __init__(self, program):
        self.is_over, self._error, self._dies = False, None, False
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=[program], daemon=True).start()

    def step(self, dies=False):
        self._dies = dies
        self._go.release()
        self._paused.acquire()
        if self._error:
            raise self._error

    def pause(self):
        self._paused.release()
        self._go.acquire()
        if self._dies:
            raise Died

    def _run(self, program):
        self._go.acquire()
        try:
            with suppress(Died, OrbitError):
                program(self.pause)
        except Exception as error:
            self._error = error
        self.is_over = True
        self._paused.release()


class Remote:
    """Stands for a ConstellationClient, and for its `moves`."""

    kind = None

    def __init__(self, world, name, pause):
        self._world, self._name, self._pause, self.moves = world, name, pause, self

    def __getattr__(self, method):
        return lambda *a, **k: self._call(lambda cluster: getattr(SimulatedSite(cluster), method)(*a, **k))

    def sibling(self, address):
        return Remote(self._world, address.partition(":")[0], self._pause)

    def status(self, timeout_s=None):
        return SimpleNamespace(name=self._name)

    def snapshot(self, *_, team, mission):
        return self._call(lambda cluster: take_snapshot(cluster, Selection(team=team, mission=mission), 0))

    def cancel(self, name):
        if refusal := self._call(lambda cluster: cluster.cancel(key(name))).refusal:
            raise Refused(refusal)

    def _call(self, use):
        world = self._world
        self._pause()
        if world.happens(0.06):
            world.late.append(lambda: use(world.clusters[self._name]))
            raise Unreachable(self._name, "the request was lost")
        answer = use(world.clusters[self._name])
        self._pause()
        if world.happens(0.06):
            raise Unreachable(self._name, "the reply was lost")
        return answer


class LyingFleet:
    """Its hints name anyone, at anyone's address."""

    def __init__(self, world, pause):
        self._world, self._pause = world, pause

    def hint(self, _):
        names, world = self._world.random.sample(NAMES, len(NAMES)), self._world
        at = {name: world.random.choice(NAMES) if world.happens(0.2) else name for name in names}
        hints = [Hint(constellation=n, address=f"{at[n]}:1", score=1, reason="", age=timedelta()) for n in names]
        return Answer(hint=hints[0], alternatives=tuple(hints[1:]))

    def teams_over_budget(self):
        if self._world.happens(0.1):
            raise Unreachable("plane", "it is dead")
        return ()

    def address_of(self, hint):
        return hint.address

    def pause(self):
        self._pause()

    def site(self, _, addresses):
        return Remote(self._world, addresses[0].partition(":")[0], self._pause)


class World:
    """`starts` counts how often each Mission was placed, anywhere. `seen` counts what a seed has exercised."""

    def __init__(self, seed):
        self.random, self.is_stormy = random.Random(seed), True
        self.clusters, self.late, self.cancelled = {}, [], set()
        self.starts, self.seen = Counter(), Counter()
        for name in NAMES:
            self._serve(OpenCluster(identity=LedgerIdentity(name, name, name))).apply([Proposal(node("n", cpu=2))])
        for number in range(MISSIONS):
            work = job(f"m{number}", movable=True)
            self.clusters[self.random.choice("aaab")].apply([Proposal(work)])
        self._backups = {name: self._image(name) for name in NAMES}

    def happens(self, chance):
        return self.is_stormy and self.random.random() < chance

    def storm(self, steps):
        programs = [self._rebalance, self._rebalance, self._cancel]
        actors = [Actor(each) for each in programs]
        for _ in range(steps):
            which = self.random.choices(range(3), [8, 8, 1])[0]
            actors[which].step(dies=self.happens(0.03))
            actors[which] = Actor(programs[which]) if actors[which].is_over else actors[which]
            self._befall(self.random.choice(NAMES))
            assert max(self.starts.values(), default=0) <= 1, f"it ran twice: {self.starts}"
        for actor in actors:
            while not actor.is_over:
                actor.step(dies=True)

    def calm(self):
        """All that is late arrives, a person who knows the truth settles what is in doubt, and everything runs."""
        self.is_stormy = False
        self._rebalance(lambda: None)
        for _ in range(2):  # A late request may begin a handover.
            for name, cluster in self.clusters.items():
                for admitted in list(cluster.state.missions.values()):
                    self._decide(name, admitted)
            while self.late:
                self._arrive(-1)
        self._rebalance(lambda: None)
        for name in NAMES * MISSIONS:
            self._finish_one(name)

    def _decide(self, name, admitted):
        cluster, mission = self.clusters[name], admitted.mission.name
        if admitted.handover:
            self.seen["in doubt"] += 1
            answer = TargetAnswer(Taken.YES if self.starts[mission] else Taken.NO)
            cluster.moves.end(admitted.key, admitted.handover.request_id, answer)
        if admitted.may_have_moved and not self.starts[mission] and mission not in self.cancelled:
            self.seen["released"] += 1
            cluster.release(admitted.key)

    def _rebalance(self, pause):
        sources = [Remote(self, name, pause) for name in NAMES]
        for move in Rebalancer(LyingFleet(self, pause)).run({each: each.movable() for each in sources}):
            self.seen[move.result] += 1

    def _cancel(self, pause):
        name = f"m{self.random.randrange(MISSIONS)}"
        change_where_it_is(Remote(self, self.random.choice("aab"), pause), key(name), lambda at: at.cancel(name))
        self.seen["cancelled"] += 1

    def _befall(self, name):
        cluster = self.clusters[name]
        if self.happens(0.02):
            self._finish_one(name)
        if self.late and self.happens(0.02):
            self._arrive(self.random.randrange(len(self.late)))
        if self.happens(0.02):
            self._backups[name] = self._image(name)
        if self.happens(0.02):
            self._serve(OpenCluster(self._image(name).load(name), identity=cluster.identity))
        elif self.happens(0.003):
            self.seen["restored"] += 1
            identity = cluster.identity._replace(id=f"{name}-{self.seen['restored']}")
            restored = OpenCluster(self._backups[name].load(name), identity=identity)
            restored.ledger.propose(MarkUnaccounted())
            self._serve(restored)
        self.clusters[name].settle()

    def _arrive(self, which):
        with suppress(Refused):
            self.late.pop(which)()

    def _finish_one(self, name):
        (cluster := self.clusters[name]).settle()
        for capsule in [each for each in all_capsules(cluster.state) if each.holds_room][:1]:
            cluster.ledger.propose(Finish(capsule.key, succeeded=True))
        cluster.settle()

    def _image(self, name):
        cluster = self.clusters[name]
        return Image.of_records(cluster.identity, cluster.ledger.index, cluster.ledger.records())

    def _serve(self, cluster):
        self.clusters[cluster.identity.name] = cluster
        placed = {each.mission for each in all_capsules(cluster.state) if each.node}
        cluster.ledger.follow(partial(self._observe, placed))
        return cluster

    def _observe(self, placed, changes):
        for capsule in (each.record for each in changes.capsules):
            if capsule.holds_room and capsule.mission not in placed:
                self.seen["revived"] += capsule.mission in self.cancelled
                placed.add(capsule.mission)
                self.starts[capsule.mission] += 1
            elif capsule.finished and not capsule.node:
                self.cancelled.add(capsule.mission)


def simulate(seed, steps=500):
    world = World(seed)
    world.storm(steps)
    world.calm()
    for name in (f"m{number}" for number in range(MISSIONS)):
        assert world.starts[name] == 1 or name in world.cancelled, f"{name} ran {world.starts[name]} times"
    assert not world.seen["revived"], "one started after it was cancelled"
    return world.seen
