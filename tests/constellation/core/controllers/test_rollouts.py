import random
from collections import Counter

import pytest

from constellation.core.ledger.missions import Scale
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Cause, Execution, Portion, Restart, Rollout
from orbit_api.model.keys import MissionKey
from tests.invariants import stored_part
from tests.making import Bench, node, quota, work
from tests.pretend import PretendCluster


def web(version, replicas=8, surge="0", unavailable="25%", cpu=1, **fields):
    rollout = Rollout(max_surge=Portion(surge), max_unavailable=Portion(unavailable))
    return work("web", version, cpu=cpu, replicas=replicas, rollout=rollout, **fields)


def versions(cluster):
    return Counter(cluster.state.module_of(each).payloads[0].command[0] for each in cluster.capsules("web"))


def never_ready(version):
    return lambda order: {"execution": Execution(ready=order.module.payloads[0].command[0] != version)}


def progress(cluster):
    return cluster.rollouts.progress(cluster.state.missions["default", "web"], "main")


def serving(*specs, **settings):
    cluster = PretendCluster(**settings)
    cluster.put_all(*specs)
    cluster.run_for(1)
    return cluster


@pytest.mark.parametrize(
    ("replicas", "surge", "unavailable", "least_ready", "most"),
    [
        (8, "0", "25%", 6, 8),
        (10, "25%", "25%", 8, 13),
        (1, "0", "25%", 0, 1),
        (1, "25%", "25%", 1, 2),
        (4, "0", "0", 3, 4),
    ],
)
def test_a_rollout_uses_its_budgets_and_no_more(replicas, surge, unavailable, least_ready, most):
    cluster, ready, total = serving(web("v1", replicas, surge, unavailable)), [], []
    cluster.ledger.follow(lambda _: total.append(len(cluster.capsules("web"))))
    cluster.ledger.follow(lambda _: ready.append(sum(map(cluster.observations.is_ready, cluster.capsules("web")))))
    cluster.put(web("v2", replicas, surge, unavailable))
    cluster.run_for(10)
    assert (min(ready), max(total)) == (least_ready, most)
    assert versions(cluster) == {"v2": replicas}
    assert progress(cluster) == ""


def test_a_broken_version_stops_the_rollout_and_going_back_restarts_nothing_that_works():
    cluster = serving(web("v1"))
    cluster.seen = never_ready("v2")
    cluster.put(web("v2"))
    cluster.run_for(30)
    assert versions(cluster) == {"v1": 6, "v2": 2}
    assert progress(cluster) == "0 of 2 new capsules are ready, 6 old remain"
    survivors = {order.run_id for order in cluster.all_orders() if order.module.payloads[0].command == ("v1",)}
    cluster.put(web("v1"))
    cluster.run_for(5)
    assert versions(cluster) == {"v1": 8}
    assert survivors < {order.run_id for order in cluster.all_orders()}


def test_a_version_that_never_worked_can_be_replaced():
    cluster = PretendCluster()
    cluster.seen = never_ready("v1")
    cluster.put(web("v1"))
    cluster.put(web("v2"))
    cluster.run_for(10)
    assert versions(cluster) == {"v2": 8}


def test_quota_holds_back_a_surge_and_refuses_an_end_that_it_could_not_hold():
    cluster = serving(quota(cpu=4), web("v1", 4, "1", "0"))
    assert cluster.put(web("v2", 4, "1", "0", cpu=2)).refusal.cause is Cause.OVER_QUOTA
    cluster.put(web("v2", 4, "1", "0"))
    cluster.run_for(5)
    assert versions(cluster) == {"v1": 4}
    assert "held back by quota" in progress(cluster)
    cluster.put(quota(cpu=5))
    cluster.run_for(10)
    assert versions(cluster) == {"v2": 4}


def test_a_per_node_module_is_replaced_in_place():
    cluster = serving(web("v1", 1, per_node=True))
    cluster.seen = never_ready("v2")
    cluster.put(web("v2", 1, per_node=True))
    cluster.run_for(5)
    assert versions(cluster) == {"v1": 2, "v2": 1}
    cluster.seen = lambda _: {}
    cluster.run_for(5)
    assert (versions(cluster), cluster.nodes_of("web")) == ({"v2": 3}, ["n0", "n1", "n2"])


def test_what_is_not_serving_on_a_real_machine_is_replaced_at_once():
    for cluster, fields in (
        (Bench(node("declared", 16)), {}),
        (PretendCluster(), {"restart": Restart.NEVER}),
        (PretendCluster(), {"gang": True}),
    ):
        cluster.put(web("v1", **fields))
        cluster.put(web("v2", **fields))
        assert versions(cluster) == {"v2": 8}


def test_a_new_priority_count_or_budget_restarts_nothing():
    cluster = serving(web("v1", 4))
    runs = {order.run_id for order in cluster.all_orders()}
    cluster.put(web("v1", 5, "50%", priority=7))
    assert runs < {order.run_id for order in cluster.all_orders()}
    assert {order.priority for order in cluster.all_orders()} == {7}


@pytest.mark.parametrize("seed", range(25))
def test_any_mix_of_changes_ends_at_the_last_one_and_survives_the_journal(seed, tmp_path):
    rng, cluster, entries = random.Random(seed), PretendCluster(nodes=0), []
    journal = SqliteJournal(tmp_path, "c")
    cluster.ledger.follow(entries.append)
    cluster.machines = PretendCluster(cpu=16).machines
    cluster.seen = lambda _: {"execution": Execution(ready=rng.random() < 0.7)}
    for _ in range(30):
        version, replicas = rng.choice("abc"), rng.randint(0, 9)
        cluster.put(
            web(
                version,
                replicas,
                rng.choice(["0", "2", "50%"]),
                rng.choice(["0", "1", "100%"]),
                cpu=1 + (version == "a"),
            )
        )
        if rng.random() < 0.3:
            cluster.do(Scale(MissionKey("default", "web"), "", replicas := rng.randint(0, 9)))
        if rng.random() < 0.2:
            cluster.drain(name := rng.choice(list(cluster.machines)))
            cluster.cordon(name, cordoned=False)
        cluster.run_for(rng.choice([0, 0.5, 1]))
        assert all(each.requests == cluster.state.module_of(each).envelope.requests for each in cluster.capsules("web"))
    journal.append(entries)
    assert stored_part(journal.load()) == stored_part(cluster.ledger)
    journal.close()
    cluster.seen = lambda _: {}
    cluster.run_for(10)
    assert versions(cluster) == +Counter({version: replicas})
    assert not cluster.state.missions["default", "web"].outgoing


def test_a_dead_node_does_not_hold_up_a_per_node_rollout():
    cluster = serving(web("v1", 1, per_node=True))
    cluster.silent = {"n0"}
    cluster.run_for(5)
    cluster.put(web("v2", 1, per_node=True))
    cluster.run_for(5)
    assert versions(cluster) == {"v2": 3}
