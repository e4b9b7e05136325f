"""Short ways to make the values that tests need."""

from dataclasses import replace

import pytest

from constellation.core.changes.capsules import Finish
from constellation.core.cluster import Cluster
from constellation.core.queries.listing import as_seen, read_ledger
from constellation.core.scheduler.explain.forecast import QueueFilter
from constellation.core.scheduler.explain.reasons import Reasons
from orbit_api import (
    FairShare,
    Labels,
    Mission,
    Module,
    Node,
    Payload,
    Proposal,
    Question,
    Quota,
    QuotaAmounts,
    Resources,
    Restart,
)
from orbit_api.model.keys import MissionKey
from orbit_api.primitives.version import PROTOCOL

_MISSION_FIELDS = (
    "team",
    "priority",
    "priority_class",
    "preempts",
    "gang",
    "user",
    "after",
    "after_any",
    "held",
    "schedule",
    "labels",
    "waits_for_quota",
    "movable",
    "movable_to",
    "job",
)


def amounts(**spelled):
    return Resources.parse({name: value for name, value in spelled.items() if value is not None})


def node(name, cpu=4, memory="16Gi", gpu=None, pods=None, labels=None, **fields):
    capacity = amounts(cpu=cpu, memory=memory, gpu=gpu, pods=pods)
    fields.setdefault("agent_protocol", PROTOCOL if fields.get("agent") else 0)
    return Node(name=name, capacity=capacity, labels=Labels(labels or {}), **fields)


def module(cpu=1, memory=None, gpu=None, limits=None, node_selector=None, **fields):
    requests = amounts(cpu=cpu, memory=memory, gpu=gpu)
    return Module(
        requests=requests, limits=amounts(**limits or {}), node_selector=Labels(node_selector or {}), **fields
    )


def mission(name, cpu=1, **fields):
    own = {each: fields.pop(each) for each in _MISSION_FIELDS if each in fields}
    return Mission(name=name, modules=(module(cpu, **fields),), **own)


def work(name, *command, payload=None, cpu=None, **fields):
    """A Mission of one Payload that runs a command."""
    only = Payload(command=tuple(map(str, command)), **payload or {})
    return mission(name, cpu, payloads=(only,), **fields)


def task(name, cpu=1, **fields):
    """A job that runs a command."""
    return work(name, "x", cpu=cpu, **{"restart": Restart.NEVER} | fields)


def key(name, team="default"):
    return MissionKey(team, name)


def quota(team="default", name="default", **hard):
    return Quota(team=team, name=name, hard=QuotaAmounts.parse({k.replace("_", "."): v for k, v in hard.items()}))


def job(name, cpu=1, limit_s=0, **fields):
    return mission(name, cpu, restart=Restart.NEVER, time_limit_s=limit_s, **fields)


def share(team, weight=1, guaranteed=None, most=None):
    return FairShare(team=team, weight=weight, guaranteed=amounts(**guaranteed or {}), most=amounts(**most or {}))


def question(cpu=1, memory=None, gpu=None, limits=None, node_selector=None, selector=None, **fields):
    return Question(
        needs=amounts(cpu=cpu, memory=memory, gpu=gpu),
        limits=amounts(**limits or {}),
        node_selector=Labels(node_selector or {}),
        selector=Labels(selector or {}),
        **fields,
    )


def inside(cluster):
    """A Cluster's ledger, scheduler and controllers."""
    return cluster._parts


def entries_of(cluster):
    """A list that gets each of its commits from now on."""
    entries = []
    cluster.follow(lambda changes: entries.extend(changes.entries))
    return entries


class OpenCluster(Cluster):
    """One whose parts a test may look at."""

    def __getattr__(self, name):
        return getattr(vars(self)["_parts"], name)


class Bench(OpenCluster):
    """A Cluster that schedules after each call, at a time that the test sets."""

    def __init__(self, *specs, **settings):
        super().__init__(**settings)
        self.now_s, self.scheduler.on_fault = self.state.now_s, pytest.fail
        assert not any(outcome.refusal for outcome in self.put_all(*specs))

    def put_all(self, *specs, **terms):
        self.advance(self.now_s)
        outcomes = self.apply([Proposal(spec, **terms) for spec in specs])
        self.settle(self.now_s)
        return outcomes

    def put(self, spec, **terms):
        return self.put_all(spec, **terms)[0]

    def do(self, change):
        self.advance(self.now_s)
        outcome = self.ledger.propose(change)
        self.settle(self.now_s)
        return outcome

    def capsules(self, name):
        return [capsule for capsule in all_capsules(self.state) if capsule.mission == name]

    def nodes_of(self, name):
        """Sorted, with "" for each Pending capsule."""
        return sorted(capsule.node for capsule in self.capsules(name))

    def running(self):
        """The Missions that hold room, the one that was placed first in front."""
        placed = sorted((each for each in all_capsules(self.state) if each.holds_room), key=lambda each: each.run)
        return list(dict.fromkeys(each.mission for each in placed))

    def finish(self, name, at_s=None):
        """Ends all of a Mission's placed capsules at once. Gives the Missions that then start."""
        self.now_s = self.now_s if at_s is None else at_s
        self.advance(self.now_s)
        for capsule in self.capsules(name):
            if capsule.holds_room:
                self.ledger.propose(Finish(capsule.key, succeeded=True))
        before = self.running()
        self.settle(self.now_s)
        return [each for each in self.running() if each not in before]

    def queue(self, **wanted):
        self.advance(self.now_s)
        return list(filter(None, self.read.queue(QueueFilter(**wanted))))

    def reason(self, name):
        return Reasons(self.scheduler).of(next(capsule for capsule in self.capsules(name) if capsule.pending)).text


def take_snapshot(cluster, selection, now_s=0.0):
    """As the server does it, but with no pauses."""
    rest, missions, capsules = read_ledger(inside(cluster), selection, now_s)
    seen = tuple(as_seen(inside(cluster), capsules, now_s))
    return replace(rest, missions=tuple(each.public() for each in missions), capsules=seen)


def all_capsules(state):
    return (capsule for key in state.capsules for capsule in state.capsules_of(key).values())
