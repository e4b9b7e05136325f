"""The simulation of moves, with two clusters of each kind. Clients are stepped and killed as in `moving`."""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from constellation.core.changes.capsules import Finish
from constellation.core.ledger.identity import LedgerIdentity
from constellation.journal.image import Image
from orbit_api import Answer, Hint, OrbitError, Proposal, Unreachable
from orbit_api.client.kubernetes.adapter import freezing
from orbit_api.client.moves.locate import change_where_it_is, follow
from orbit_api.client.moves.one_pass import MoveResult, Rebalancer
from tests.faults.moving import Actor, Died, Remote
from tests.faults.pretend_clusters import PretendKubernetes, PretendSlurm, SlurmScripts, client_of
from tests.harness.making import OpenCluster, all_capsules, amounts, key, node, task

ADDRESSES = {
    "c1": "c1:1",
    "c2": "c2:1",
    "k1": "kubernetes:///k1",
    "k2": "kubernetes:///k2",
    "s1": "slurm:///s1",
    "s2": "slurm:///s2",
}
MISSIONS = 16


def name_at(address):
    return address.rpartition("/")[2].partition(":")[0]


class Calls:
    """Stands for an object across a network: around each call a client may die, and a request or reply may be lost."""

    def __init__(self, world, pause, target, late_target=None):
        self._world, self._pause, self._target, self._late = world, pause, target, late_target or target

    def __getattr__(self, name):
        if not callable(found := getattr(self._target, name)):
            return found

        def call(*arguments, **named):
            self._pause()
            if self._world.happens(0.02):
                self._world.late.append(partial(getattr(self._late, name), *arguments, **named))
                raise Unreachable(name, "the request was lost")
            answer = found(*arguments, **named)
            self._pause()
            if self._world.happens(0.02):
                raise Unreachable(name, "the reply was lost")
            return answer

        return call


class LyingFleet:
    """Its hints name anyone, at anyone's address. It knows nothing of room."""

    def __init__(self, world, pause):
        self._world, self.pause = world, pause

    def hint(self, _):
        names, world = self._world.random.sample(list(ADDRESSES), 2), self._world
        self._at = {name: world.random.choice(list(ADDRESSES)) if world.happens(0.2) else name for name in names}
        hints = [Hint(constellation=each, address="", score=1, reason="", age=timedelta()) for each in names]
        return Answer(hint=hints[0], alternatives=tuple(hints[1:]))

    def address_of(self, hint):
        return ADDRESSES[self._at.get(hint.constellation, hint.constellation)]

    def teams_over_budget(self):
        if not self._world.is_stormy or self._world.happens(0.1):
            raise Unreachable("plane", "it is dead")
        return ()

    def site(self, _, addresses):
        return self._world.client(addresses[0], self.pause).moves


class World:
    """`starts` has, for each Mission, the copies of it that have started. `seen` counts what a seed has exercised."""

    def __init__(self, seed):
        self.random, self.is_stormy, self.late = random.Random(seed), True, []
        self.starts, self.cancelled, self.seen = {f"m{n}": set() for n in range(MISSIONS)}, set(), Counter()
        self.clusters, self.others, self._stopped = {}, {}, set()
        for name in ADDRESSES:
            if name[0] == "c":
                self._serve(OpenCluster(identity=LedgerIdentity(name, name, name))).apply([Proposal(node("n", cpu=2))])
            else:
                self.others[name] = (PretendKubernetes if name[0] == "k" else PretendSlurm)(name, self._started)
        crowded = self.random.sample(list(ADDRESSES), 2)
        for name in self.starts:
            work = task(name, None, movable=True, payload={"image": "a", "requests": amounts(cpu=1)})
            home = self.random.choice(crowded)
            self.others[home].submit(work) if home in self.others else self.clusters[home].apply([Proposal(work)])

    def happens(self, chance):
        return self.is_stormy and self.random.random() < chance

    def client(self, address, pause):
        name = name_at(address)
        if name in self.clusters:
            client = Remote(self, name, pause)
        elif name[0] == "k":
            client = client_of(Calls(self, pause, self.others[name]), name)
            client.moves._has_never_started = partial(self._has_never_started, client.api, pause)
        else:
            late = SlurmScripts(self.others[name], lambda: None)
            scripts = Calls(self, pause, SlurmScripts(self.others[name], pause), late)
            client = SimpleNamespace(
                moves=scripts,
                status=lambda **_: SimpleNamespace(name=name),
                snapshot=lambda *_, team, mission: scripts.snapshot(key(mission)),
                cancel=lambda mission: scripts.cancel(key(mission)),
            )
        client.sibling = lambda other: self.client(other, pause)
        return client

    def storm(self, steps):
        programs = [self._rebalance, self._rebalance, self._follow, self._cancel]
        actors = [Actor(each) for each in programs]
        for _ in range(steps):
            which = self.random.choices(range(4), [10, 10, 2, 0.5])[0]
            actors[which].step(dies=self.happens(0.01))
            actors[which] = Actor(programs[which]) if actors[which].is_over else actors[which]
            self._befall(self.random.choice(list(ADDRESSES)))
        for actor in actors:
            while not actor.is_over:
                actor.step(dies=True)

    def calm(self):
        """With the plane dead, passes finish what was begun, all that is late arrives, and everything runs."""
        self.is_stormy = False
        for _ in range(2):
            for _ in range(3):
                self._rebalance(self._let_clusters_work)
            while self.late:
                self._arrive(-1)
        self._rebalance(self._let_clusters_work)
        for _ in range(MISSIONS * 25):
            if (
                all(copies or name in self.cancelled for name, copies in self.starts.items())
                and self.random.random() < 0.1
            ):
                break
            for name in ADDRESSES:
                self._finish_one(name)
            self._let_clusters_work()

    def _has_never_started(self, api, pause, job):
        answer = freezing.has_never_started(api, job, lambda _: pause())
        self.seen["started in a freeze"] += bool(self.starts[job["metadata"]["name"]])
        return answer

    def _let_clusters_work(self):
        for each in self.others.values():
            each.step(self.random)

    def _rebalance(self, pause):
        sources = [self.client(each, pause).moves for each in ADDRESSES.values()]
        listed = [(each, each.movable()) for each in (self.random.sample(sources, 2) if self.is_stormy else sources)]
        for move in Rebalancer(LyingFleet(self, pause)).run(dict(listed)):
            self.seen[f"{move.source[0]} to {move.target[0]}" if move.result is MoveResult.MOVED else move.result] += 1
            assert self.is_stormy or move.result is not MoveResult.IN_DOUBT, f"{move.mission.name} is stuck: {move}"

    def _anywhere(self, pause):
        return self.client(self.random.choice(list(ADDRESSES.values())), pause), self.random.choice(list(self.starts))

    def _follow(self, pause):
        client, name = self._anywhere(pause)
        follow(client, key(name))

    def _cancel(self, pause):
        client, name = self._anywhere(pause)
        try:
            change_where_it_is(client, key(name), lambda at: at.cancel(name))
        except (Died, Unreachable):
            self.cancelled.add(name)  # It may have been.
            raise
        self.cancelled.add(name)
        self.seen["cancelled"] += 1
        self._stopped.add(name)

    def _befall(self, name):
        if self.happens(0.01):
            self._finish_one(name)
        if self.late and self.happens(0.01):
            self._arrive(self.random.randrange(len(self.late)))
        if other := self.others.get(name):
            other.step(self.random)
            if name[0] == "k" and self.happens(0.01):
                other.forgotten_before = other.version
            return
        if self.happens(0.02):
            cluster = self.clusters[name]
            image = Image.of_records(cluster.identity, cluster.ledger.index, cluster.ledger.records())
            self._serve(OpenCluster(image.load(name), identity=cluster.identity))
        self.clusters[name].settle()

    def _arrive(self, which):
        with suppress(OrbitError):
            self.late.pop(which)()

    def _finish_one(self, name):
        if other := self.others.get(name):
            return other.finish_one()
        (cluster := self.clusters[name]).settle()
        for capsule in [each for each in all_capsules(cluster.state) if each.holds_room][:1]:
            cluster.ledger.propose(Finish(capsule.key, succeeded=True))
        return cluster.settle()

    def _serve(self, cluster):
        def observe(changes):
            for capsule in (each.record for each in changes.capsules if each.record.holds_room and not each.deleted):
                self._started(capsule.mission, f"{cluster.identity.name}-{capsule.run}")

        self.clusters[cluster.identity.name] = cluster
        cluster.ledger.follow(observe)
        return cluster

    def _started(self, mission, copy):
        # Kubernetes stops a cancelled Job's pods only once its controller has looked.
        self.seen["revived"] += mission in self._stopped and not self.starts[mission] and copy[0] != "k"
        self.starts[mission].add(copy)


def simulate(seed, steps=2500):
    world = World(seed)
    world.storm(steps)
    assert all(len(each) < 2 for each in world.starts.values()), f"it ran twice: {world.starts}"
    world.calm()
    for name, copies in world.starts.items():
        assert len(copies) == 1 or (not copies and name in world.cancelled), f"{name} ran {len(copies)} times"
    assert not world.seen["revived"], "one started after it was cancelled"
    return world.seen
