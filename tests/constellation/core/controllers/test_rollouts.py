import random
from collections import Counter

import pytest

from constellation.core.ledger.missions import Scale
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Cause, Execution, Portion, Restart, Rollout
from tests.making import Bench, node, quota, work
from tests.pretend import PretendCluster


def web(version, replicas=8, surge="0", unavailable="25%", cpu=1, **fields):
    rollout = Rollout(max_surge=Portion(surge), max_unavailable=Portion(unavailable))
    return work("web", version, cpu=cpu, replicas=replicas, rollout=rollout, **fields)


def versions(site):
    return Counter(site.state.module_of(each).payloads[0].command[0] for each in site.capsules("web"))


def never_ready(version):
    return lambda order: {"execution": Execution(ready=order.module.payloads[0].command[0] != version)}


def progress(site):
    return site.rollouts.progress(site.state.missions["default", "web"], "main")


def serving(*specs, **settings):
    site = PretendCluster(**settings)
    site.put_all(*specs)
    site.run_for(1)
    return site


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
    site, ready, total = serving(web("v1", replicas, surge, unavailable)), [], []
    site.ledger.follow(lambda _: total.append(len(site.capsules("web"))))
    site.ledger.follow(lambda _: ready.append(sum(map(site.observations.is_ready, site.capsules("web")))))
    site.put(web("v2", replicas, surge, unavailable))
    site.run_for(10)
    assert (min(ready), max(total)) == (least_ready, most)
    assert versions(site) == {"v2": replicas}
    assert progress(site) == ""


def test_a_broken_version_stops_the_rollout_and_going_back_restarts_nothing_that_works():
    site = serving(web("v1"))
    site.seen = never_ready("v2")
    site.put(web("v2"))
    site.run_for(30)
    assert versions(site) == {"v1": 6, "v2": 2}
    assert progress(site) == "0 of 2 new capsules are ready, 6 old remain"
    survivors = {order.run_id for order in site.orders() if order.module.payloads[0].command == ("v1",)}
    site.put(web("v1"))
    site.run_for(5)
    assert versions(site) == {"v1": 8}
    assert survivors < {order.run_id for order in site.orders()}


def test_a_version_that_never_worked_can_be_replaced():
    site = PretendCluster()
    site.seen = never_ready("v1")
    site.put(web("v1"))
    site.put(web("v2"))
    site.run_for(10)
    assert versions(site) == {"v2": 8}


def test_quota_holds_back_a_surge_and_refuses_an_end_that_it_could_not_hold():
    site = serving(quota(cpu=4), web("v1", 4, "1", "0"))
    assert site.put(web("v2", 4, "1", "0", cpu=2)).refusal.cause is Cause.OVER_QUOTA
    site.put(web("v2", 4, "1", "0"))
    site.run_for(5)
    assert versions(site) == {"v1": 4}
    assert "held back by quota" in progress(site)
    site.put(quota(cpu=5))
    site.run_for(10)
    assert versions(site) == {"v2": 4}


def test_a_per_node_module_is_replaced_in_place():
    site = serving(web("v1", 1, per_node=True))
    site.seen = never_ready("v2")
    site.put(web("v2", 1, per_node=True))
    site.run_for(5)
    assert versions(site) == {"v1": 2, "v2": 1}
    site.seen = lambda _: {}
    site.run_for(5)
    assert (versions(site), site.nodes_of("web")) == ({"v2": 3}, ["n0", "n1", "n2"])


def test_what_is_not_serving_on_a_real_machine_is_replaced_at_once():
    for site, fields in (
        (Bench(node("declared", 16)), {}),
        (PretendCluster(), {"restart": Restart.NEVER}),
        (PretendCluster(), {"gang": True}),
    ):
        site.put(web("v1", **fields))
        site.put(web("v2", **fields))
        assert versions(site) == {"v2": 8}


def test_a_new_priority_count_or_budget_restarts_nothing():
    site = serving(web("v1", 4))
    runs = {order.run_id for order in site.orders()}
    site.put(web("v1", 5, "50%", priority=7))
    assert runs < {order.run_id for order in site.orders()}
    assert {order.priority for order in site.orders()} == {7}


@pytest.mark.parametrize("seed", range(25))
def test_any_mix_of_changes_ends_at_the_last_one_and_survives_the_journal(seed, tmp_path):
    rng, site, entries = random.Random(seed), PretendCluster(nodes=0), []
    journal = SqliteJournal(tmp_path, "c")
    site.ledger.follow(entries.append)
    site.machines = PretendCluster(cpu=16).machines
    site.seen = lambda _: {"execution": Execution(ready=rng.random() < 0.7)}
    for _ in range(30):
        version, replicas = rng.choice("abc"), rng.randint(0, 9)
        site.put(
            web(
                version,
                replicas,
                rng.choice(["0", "2", "50%"]),
                rng.choice(["0", "1", "100%"]),
                cpu=1 + (version == "a"),
            )
        )
        if rng.random() < 0.3:
            site.do(Scale(("default", "web"), "", replicas := rng.randint(0, 9)))
        if rng.random() < 0.2:
            site.drain(name := rng.choice(list(site.machines)))
            site.cordon(name, cordoned=False)
        site.run_for(rng.choice([0, 0.5, 1]))
        assert all(each.requests == site.state.module_of(each).envelope.requests for each in site.capsules("web"))
    journal.append(entries)
    assert vars(journal.load().state) == vars(site.state)
    journal.close()
    site.seen = lambda _: {}
    site.run_for(10)
    assert versions(site) == +Counter({version: replicas})
    assert not site.state.missions["default", "web"].outgoing


def test_a_dead_node_does_not_hold_up_a_per_node_rollout():
    site = serving(web("v1", 1, per_node=True))
    site.silent = {"n0"}
    site.run_for(5)
    site.put(web("v2", 1, per_node=True))
    site.run_for(5)
    assert versions(site) == {"v2": 3}
