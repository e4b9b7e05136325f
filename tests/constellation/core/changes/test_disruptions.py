"""The one rule for taking a replica away."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from constellation.core.changes.missions import Scale
from constellation.core.changes.readiness import is_ready
from constellation.core.ledger.records import Author
from orbit_api import (
    Autoscaler,
    DisruptionBudget,
    Execution,
    Labels,
    Pace,
    Portion,
    Requirement,
    Spread,
    Usage,
)
from tests.harness.making import Bench, all_capsules, mission, node, quota, work
from tests.harness.pretend import PretendCluster
from tests.harness.serving import WEB, progress, readiness_seen, ready, serving, versions, web

ZONES = (Spread(key="zone"),)


def on_one_node(*specs, nodes=2, **settings):
    """All of it is on n0."""
    cluster = PretendCluster(nodes, **settings)
    others = list(cluster.machines)[1:]
    for name in others:
        cluster.cordon(name)
    cluster.put_all(*specs)
    for name in others:
        cluster.cordon(name, cordoned=False)
    cluster.run_for(1)
    return cluster


def slow_to_start(cluster, seconds):
    since_s = cluster.now_s

    def seen(order):
        placed_s = order.capsule.placed_s
        return {"execution": Execution(ready=placed_s < since_s or cluster.now_s > placed_s + seconds)}

    cluster.seen = seen


def in_zones(zones, cpu=8):
    cluster = PretendCluster(len(zones), cpu)
    for zone, (name, machine) in zip(zones, list(cluster.machines.items()), strict=True):
        cluster.machines[name] = replace(machine, labels=Labels(zone=zone))
    cluster.run_for(0.5)
    return cluster


def zones_of(cluster):
    return "".join(sorted(cluster.state.nodes[each].labels["zone"] for each in cluster.nodes_of("web") if each))


def budget(**fields):
    return DisruptionBudget(
        **{"name": "web"} | {k: Portion(v) if k[:3] in ("min", "max") else v for k, v in fields.items()}
    )


@pytest.mark.parametrize("unavailable", ["0", "25%", "100%"])
def test_a_drain_starts_replacements_first(unavailable):
    cluster = on_one_node(web("v1", 3, unavailable=unavailable))
    slow_to_start(cluster, 10)
    counts = readiness_seen(cluster)
    cluster.drain("n0")
    cluster.run_for(5)
    assert cluster.nodes_of("web") == ["n0"] * 3 + ["n1"] * 3
    assert progress(cluster) == "0 of 3 new capsules are ready, 3 old remain; web-3 is not ready"
    cluster = cluster.restarted()
    cluster.run_for(2)
    assert (cluster.nodes_of("web"), min(counts), cluster.rollouts.under_way) == (["n1"] * 3, 3, {})


@pytest.mark.parametrize(("specs", "left"), [((), 3), ((budget(min_available="100%"),), 4)])
def test_with_nowhere_to_go_a_drain_spends_its_budget_and_no_more_until_it_is_forced(specs, left):
    cluster = serving(web("v1", 4), *specs, nodes=1)
    cluster.drain("n0")
    cluster.run_for(20)
    assert (ready(cluster), "is Pending: 0 of 1 nodes fit" in progress(cluster)) == (left, True)
    cluster.drain("n0", evict_jobs=True)
    cluster.run_for(1)
    assert cluster.nodes_of("web") == [""] * 4


def test_a_replica_that_is_down_elsewhere_does_not_stall_a_drain_that_the_budget_allows():
    cluster = serving(web("v1", 4, unavailable="2", spread=(Spread(required=False),)), nodes=2)
    broken = next(each.slot for each in cluster.capsules("web") if each.node == "n1")
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.slot != broken)}
    cluster.run_for(1)
    counts = readiness_seen(cluster)
    cluster.drain("n0")
    cluster.run_for(3)
    assert (cluster.nodes_of("web"), min(counts)) == (["n1"] * 4, 3)


def test_a_shared_budget_is_not_counted_again_for_each_service_that_rolls_out():
    def services(version):
        return (replace(web(version, 2, cpu=None), name=f"s{number}") for number in range(50))

    cluster, looks, counts = serving(*services("v1"), budget(every_service=True, max_unavailable="10%")), [], []
    spell_of = cluster.state.observed.spell_of
    cluster.state.observed.spell_of = lambda capsule: looks.append(capsule) or spell_of(capsule)
    cluster.put_all(*services("v2"))
    assert len(looks) < 20 * 100
    cluster.run_for(
        15, lambda: counts.append(sum(is_ready(cluster.state, each) for each in all_capsules(cluster.state)))
    )
    assert (min(counts), cluster.rollouts.under_way) == (90, {})


def test_a_drain_at_the_quota_moves_replicas_within_the_budget():
    cluster = on_one_node(quota(cpu=4), web("v1", 4))
    counts = readiness_seen(cluster)
    cluster.drain("n0")
    cluster.run_for(10)
    assert (cluster.nodes_of("web"), min(counts)) == (["n1"] * 4, 3)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_drain_that_is_called_off_keeps_the_replicas_that_serve(restarts):
    cluster = on_one_node(web("v1", 3))
    slow_to_start(cluster, 100)
    cluster.drain("n0")
    cluster.run_for(2)
    cluster.cordon("n0", cordoned=False)
    if restarts:
        seen, cluster = cluster.seen, cluster.restarted()
        cluster.seen = seen
    cluster.run_for(1)
    assert cluster.nodes_of("web") == ["n0"] * 3


def test_scaling_in_a_drain_leaves_the_replacements_alone():
    cluster = on_one_node(web("v1", 2, unavailable="0"))
    slow_to_start(cluster, 5)
    cluster.drain("n0")
    cluster.run_for(1)
    cluster.do(Scale(WEB, "", 3))
    cluster.run_for(1)
    assert cluster.nodes_of("web") == ["n0"] * 2 + ["n1"] * 3


def test_replicas_that_are_replaced_in_place_keep_their_ordinals_and_move_one_by_one():
    cluster = on_one_node(web("v1", 3, unavailable="1", in_place=True))
    slow_to_start(cluster, 2)
    counts = readiness_seen(cluster)
    cluster.drain("n0")
    cluster.run_for(15)
    assert ({each.slot: each.node for each in cluster.capsules("web")}, min(counts)) == (dict.fromkeys("012", "n1"), 2)


@pytest.mark.parametrize(("unavailable", "nodes"), [("25%", ["n1", "n1"]), ("0", ["n0", "n0"])])
def test_a_gang_is_drained_at_once_unless_its_budget_is_firm(unavailable, nodes):
    cluster = on_one_node(web("v1", 2, unavailable=unavailable, gang=True))
    cluster.drain("n0")
    cluster.run_for(2)
    assert cluster.nodes_of("web") == nodes


def test_one_budget_counts_all_that_it_selects():
    shared = budget(selector=(Requirement("app", values=("db",)),), max_unavailable="1")
    members = [mission(name, labels=Labels()) for name in ("a", "b", "c")]
    members = [replace(each, modules=(replace(each.modules[0], labels=Labels(app="db")),)) for each in members]
    bench = Bench(node("n0"), shared, *members, mission("other"))
    bench.drain("n0")
    for _ in range(4):
        bench.tick(0)
        bench.settle()
    assert (len(bench.running()), bench.nodes_of("other")) == (2, [""])


def test_scaling_down_keeps_the_replica_that_serves():
    cluster = serving(web("v1", 2))
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.slot != "0")}
    cluster.run_for(1)
    cluster.do(Scale(WEB, "", 1))
    assert [each.slot for each in cluster.capsules("web")] == ["1"]


@pytest.mark.parametrize("seed", range(10))
def test_a_required_spread_holds_after_any_scaling_and_any_rollout(seed):
    rng, cluster = random.Random(seed), in_zones("abcab"[: 2 + seed % 4], cpu=20)
    for number in range(8):
        version = f"v{number // 2}"
        cluster.put(web(version, rng.randint(2, 7), rng.choice(["0", "1", "100%"]), rng.choice("01"), spread=ZONES))
        cluster.run_for(10)
        counts = [zones_of(cluster).count(zone) for zone in {each.labels["zone"] for each in cluster.machines.values()}]
        assert (max(counts) - min(counts) <= 1, list(versions(cluster))) == (True, [version])


@pytest.mark.parametrize(("unavailable", "zones"), [("1", "ab"), ("0", "aa")])
def test_when_spread_and_readiness_disagree_the_budget_decides(unavailable, zones):
    cluster = in_zones("ab")
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.node == "n0")}
    cluster.put(web("v1", 4, unavailable=unavailable, spread=ZONES))
    cluster.run_for(1)
    cluster.do(Scale(WEB, "", 2))
    assert zones_of(cluster) == zones


@pytest.mark.parametrize(("per_revision", "result"), [(True, {"v2": 2}), (False, {"v1": 2, "v2": 1})])
def test_old_capsules_count_against_anti_affinity_unless_it_is_per_revision(per_revision, result):
    apart = (Spread(at_most=1, per_revision=per_revision),)
    cluster = serving(web("v1", 2, "1", "0", spread=apart), nodes=2)
    cluster.put(web("v2", 2, "1", "0", spread=apart))
    cluster.run_for(10)
    assert (versions(cluster), sorted(filter(None, cluster.nodes_of("web")))) == (result, ["n0", "n1"])


@pytest.mark.parametrize("guarded", ["a", "b"])
def test_preemption_breaks_a_budget_only_when_it_must(guarded):
    services = [work(name, "x", cpu=8, priority=int(name != guarded), preempts=False) for name in "ab"]
    cluster = serving(*services, budget(name=guarded, min_available="1"), nodes=2)
    cluster.run_for(6)
    cluster.put(work("urgent", "x", cpu=8, priority=9))
    assert sorted(cluster.running()) == [guarded, "urgent"]
    cluster.put(work("urgent-too", "x", cpu=8, priority=9))
    assert cluster.running() == ["urgent", "urgent-too"]


def test_preemption_takes_the_replica_that_is_not_ready():
    cluster = serving(web("v1", 4, cpu=2), nodes=1)
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.slot != "1")}
    cluster.run_for(1)
    cluster.put(work("urgent", "x", cpu=2, priority=9))
    assert [each.slot for each in cluster.capsules("web") if each.pending] == ["1"]


class Churn:
    """A service with random settings, on which anything may happen. It checks the budget after each commit."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.surge, self.unavailable = rng.choice(["0", "1", "50%"]), rng.choice(["0", "1", "50%"])
        self.fields = {"min_ready_s": rng.choice([0, 2]), "spread": rng.choice([(), ZONES]), "in_place": seed % 7 == 0}
        self.least, self.load_milli, self.broken, self.was_ready = rng.choice([0, 0, 2, 4]), 500, set(), {}
        self.removals = 0
        self.attach(in_zones("abab", cpu=rng.choice([3, 16])))
        others = rng.sample([quota(cpu=9), Autoscaler(name="web", max_replicas=7, down=Pace(window_s=0))], seed % 3)
        self.cluster.put_all(self.version("v0", 5), budget(min_available=str(self.least)), *others)

    def attach(self, cluster):
        self.cluster, cluster.seen = cluster, self.seen
        cluster.ledger.follow(self.check)

    def version(self, name, replicas):
        return web(name, replicas, self.surge, self.unavailable, **self.fields)

    @property
    def replicas(self):
        return self.cluster.state.missions[WEB].modules[0].replicas

    def seen(self, order):
        is_up, now_s = self.broken.isdisjoint((order.run_id, *order.module.payloads[0].command)), self.cluster.now_s
        usage = Usage(cpu_milli=self.load_milli, sample=int(now_s * 2))
        return {"execution": Execution(ready=is_up and now_s > order.capsule.placed_s + 1, usage=usage)}

    def check(self, changes):
        """From the agents' own word, and the settings as they were written."""
        down = {"0": 0, "1": 1, "50%": self.replicas // 2}[self.unavailable]
        if not down and (self.fields["in_place"] or (self.surge == "0" and self.unavailable != "0")):
            down = 1  # Or nothing could ever be replaced.
        left = {(each.key, each.run) for each in self.cluster.capsules("web") if each.holds_room}
        before = {run for runs in self.was_ready.values() for run in runs}
        if {(each.before.key, each.before.run) for each in changes.capsules if each.before} & before - left:
            self.removals += 1
            assert len(before & left) >= max(self.replicas - down, min(self.least, self.replicas))

    def pass_time(self, seconds):
        cluster = self.cluster
        for _ in range(seconds * 2):
            cluster.now_s += 0.5
            for name, machine in cluster.machines.items():
                up = [
                    each.capsule for each in cluster.orders(name, machine.agent) if self.seen(each)["execution"].ready
                ]
                self.was_ready[name] = {(each.key, each.run) for each in up}
                cluster.report(name)
            cluster.tick(cluster.now_s)
            cluster.settle(cluster.now_s)

    def act(self, number):
        rng, cluster = self.rng, self.cluster
        name = rng.choice(list(cluster.machines))
        rng.choice(
            [
                lambda: cluster.put(self.version(f"v{number}", rng.randint(1, 7))),
                lambda: cluster.do(Scale(WEB, "", rng.randint(1, 7))),
                lambda: cluster.drain(name),
                lambda: cluster.cordon(name, cordoned=False),
                lambda: cluster.undo(WEB, 0, Author()),
                lambda: cluster.restart(WEB, Author()),
                lambda: self.broken.add(rng.choice([each.run_id for each in cluster.all_orders()] or [""])),
                lambda: self.broken.add(f"v{rng.randint(number - 3, number + 3)}"),
                lambda: setattr(self, "load_milli", rng.choice([100, 800, 1500])),
                lambda: self.attach(cluster.restarted()),
            ]
        )()


@pytest.mark.parametrize("seed", range(60))
def test_no_voluntary_change_takes_ready_replicas_below_the_budget(seed):
    churn = Churn(seed)
    for number in range(1, 30):
        churn.act(number)
        churn.pass_time(churn.rng.choice([1, 1, 4]))
    cluster, churn.broken, churn.load_milli = churn.cluster, set(), 800
    for name in cluster.machines:
        cluster.cordon(name, cordoned=False)
    cluster.put(churn.version("last", 5))
    churn.pass_time(40)
    if not (churn.fields["in_place"] and churn.least >= churn.replicas):  # Nothing may go then, and nothing can come.
        assert (versions(cluster), ready(cluster)) == (Counter(last=churn.replicas), churn.replicas)
        assert churn.removals
