from dataclasses import replace

import pytest

from orbit_api import CapsuleState, Cause, Kind, NameTaken, Ref, Restart, Spread
from orbit_api.model.agents import RunReport
from orbit_api.primitives.errors import Retired
from tests.harness.making import node, work
from tests.harness.pretend import PretendCluster


def one_on_each(nodes, **fields):
    cluster = PretendCluster(nodes)
    cluster.put(work("web", "serve", replicas=nodes, spread=(Spread(required=False),), **fields))
    assert cluster.nodes_of("web") == sorted(cluster.machines)
    return cluster


def test_reports_that_bring_no_verdict_do_not_touch_the_ledger():
    cluster = one_on_each(3)
    index = cluster.ledger.index
    cluster.run_for(60)
    assert cluster.ledger.index == index


def test_a_silent_node_is_unready_and_then_loses_its_capsules():
    cluster = one_on_each(3)
    cluster.silent = {"n0"}
    cluster.run_for(3)
    assert cluster.state.nodes["n0"].ready
    cluster.run_for(17)
    assert not cluster.state.nodes["n0"].ready
    assert "n0" in cluster.nodes_of("web")
    cluster.run_for(1)
    assert set(cluster.nodes_of("web")) == {"n1", "n2"}
    cluster.silent = set()
    cluster.run_for(1)
    assert cluster.state.nodes["n0"].ready
    assert not list(cluster.orders("n0", "a0"))


@pytest.mark.parametrize(("nodes", "silent"), [(1, 1), (4, 2), (10, 7), (10, 10)])
def test_nothing_is_evicted_while_many_are_silent_or_as_they_come_back(nodes, silent):
    cluster = one_on_each(nodes)
    cluster.silent = set(list(cluster.machines)[:silent])
    cluster.run_for(200)
    while cluster.silent:
        cluster.silent.pop()
        cluster.run_for(2)
    assert cluster.nodes_of("web") == sorted(cluster.machines)


def test_several_lost_nodes_are_given_up_one_a_period():
    cluster = one_on_each(10)
    cluster.silent, left = {"n0", "n1", "n2"}, []
    cluster.run_for(30, lambda: left.append(len(cluster.silent & set(cluster.nodes_of("web")))))
    assert [left.count(2), left.count(1), left[-1]] == [2, 2, 0]


def test_time_in_which_the_constellation_was_down_or_frozen_does_not_count():
    cluster = one_on_each(3)
    cluster.silent = {"n0"}
    cluster.run_for(15)
    cluster.now_s += 3600
    cluster.tick(cluster.now_s)
    cluster.run_for(19)
    assert cluster.nodes_of("web") == ["n0", "n1", "n2"]
    assert cluster.state.unready_nodes == 1

    restarted = PretendCluster(0, ledger=cluster.ledger.fork())
    restarted.machines, restarted.silent = cluster.machines, {"n0"}
    restarted.run_for(19)
    assert restarted.nodes_of("web") == ["n0", "n1", "n2"]
    restarted.run_for(2)
    assert "n0" not in restarted.nodes_of("web")


def test_a_name_has_one_live_agent():
    cluster = one_on_each(3)
    other = replace(cluster.machines["n0"], agent="other")
    with pytest.raises(NameTaken):
        cluster.report("n0", node=other)
    cluster.silent = {"n0"}
    cluster.run_for(4)
    cluster.report("n0", node=other)
    assert not list(cluster.orders("n0", "a0"))
    with pytest.raises(NameTaken):
        cluster.report("n0")


def test_a_deleted_node_stays_deleted_until_its_agent_is_started_again():
    cluster = one_on_each(2)
    cluster.delete(Ref(Kind.NODE, "n0"))
    with pytest.raises(Retired):
        cluster.report("n0", ledger_id="ledger")
    cluster.report("n0")
    assert "n0" in cluster.state.nodes


def test_a_late_report_changes_nothing():
    cluster = PretendCluster(1)
    cluster.report("n0", session="s", sequence=5)
    cluster.report("n0", session="s", sequence=4, node=node("n0", 1, agent="a0"))
    assert cluster.state.capacity["cpu"] == 8000


def test_an_agent_takes_over_a_declared_node_keeps_its_cordon_and_sheds_what_it_cannot_hold():
    cluster = PretendCluster(0)
    cluster.put_all(node("n0", 8), work("low", "x", cpu=3), work("high", "x", cpu=3, priority=1))
    cluster.cordon("n0")
    cluster.machines = {"n0": node("n0", 4, agent="a")}
    cluster.run_for(1)
    assert (cluster.nodes_of("low"), cluster.nodes_of("high"), cluster.state.nodes["n0"].cordoned) == (
        [""],
        ["n0"],
        True,
    )
    assert cluster.put(node("n0", 8)).refusal.cause is Cause.CONFLICT


def test_drain_spares_running_jobs_until_told_not_to():
    cluster = PretendCluster(1)
    cluster.put_all(work("web", "serve"), work("job", "train", restart=Restart.NEVER))
    cluster.drain("n0")
    cluster.run_for(1)
    assert (cluster.nodes_of("web"), cluster.nodes_of("job")) == ([""], ["n0"])
    cluster.drain("n0", evict_jobs=True)
    assert cluster.nodes_of("job") == [""]


def test_a_capsule_that_its_node_evicts_is_placed_again_as_a_new_run():
    cluster = one_on_each(1)
    (first,) = cluster.all_orders()
    cluster.seen = lambda order: {"state": CapsuleState.PENDING, "reason": "Evicted"} if order == first else {}
    cluster.run_for(2)
    assert [order.run_id != first.run_id for order in cluster.all_orders()] == [True]


def test_a_new_agent_is_not_given_the_old_ones_runs():
    cluster = PretendCluster(1)
    cluster.put_all(work("web", "serve"), work("job", "train", restart=Restart.NEVER))
    before = {order.run_id for order in cluster.all_orders()}
    cluster.silent = {"n0"}
    cluster.run_for(4)
    cluster.machines, cluster.silent = {"n0": node("n0", 8, agent="new")}, set()
    cluster.run_for(1)
    assert [(order.capsule.mission, order.run_id in before) for order in cluster.all_orders()] == [("web", False)]
    assert cluster.capsules("job")[0].reason.startswith("Interrupted")


@pytest.mark.parametrize(("away_s", "cpu"), [(1, 1), (30, 8)])
def test_a_success_counts_even_if_the_node_comes_back_smaller_or_late(away_s, cpu):
    cluster = PretendCluster(2)
    cluster.cordon("n1")
    cluster.put(work("job", "train", cpu=4, restart=Restart.NEVER, requeue_if_lost=True))
    (order,) = cluster.all_orders()
    cluster.silent = {"n0"}
    cluster.run_for(away_s)
    assert cluster.capsules("job")[0].pending == (away_s > 20)
    cluster.report(
        "n0", node=node("n0", cpu, agent="a0"), runs=(RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED),)
    )
    cluster.settle()
    (capsule,) = cluster.capsules("job")
    assert (capsule.state, cluster.run_id(capsule), cluster.state.pending) == (
        CapsuleState.SUCCEEDED,
        order.run_id,
        {},
    )


def test_nodes_that_were_drained_and_switched_off_do_not_stop_a_failover():
    cluster = one_on_each(6)
    for name in ("n0", "n1", "n2"):
        cluster.drain(name, evict_jobs=True)
    cluster.silent = {"n0", "n1", "n2", "n3"}
    cluster.run_for(25)
    assert set(cluster.nodes_of("web")) == {"n4", "n5"}
