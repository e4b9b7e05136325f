from dataclasses import replace

import pytest

from orbit_api import CapsuleState, Cause, Kind, NameTaken, Ref, Restart, Spread
from orbit_api.errors import Retired
from orbit_api.model.agents import RunReport
from tests.making import node, work
from tests.pretend import PretendCluster


def one_on_each(nodes, **fields):
    site = PretendCluster(nodes)
    site.put(work("web", "serve", replicas=nodes, spread=(Spread(required=False),), **fields))
    assert site.nodes_of("web") == sorted(site.machines)
    return site


def test_reports_that_bring_no_verdict_do_not_touch_the_ledger():
    site = one_on_each(3)
    index = site.ledger.index
    site.run_for(60)
    assert site.ledger.index == index


def test_a_silent_node_is_unready_and_then_loses_its_capsules():
    site = one_on_each(3)
    site.silent = {"n0"}
    site.run_for(3)
    assert site.state.nodes["n0"].ready
    site.run_for(17)
    assert not site.state.nodes["n0"].ready
    assert "n0" in site.nodes_of("web")
    site.run_for(1)
    assert set(site.nodes_of("web")) == {"n1", "n2"}
    site.silent = set()
    site.run_for(1)
    assert site.state.nodes["n0"].ready
    assert not list(site.intake.orders("n0", "a0"))


@pytest.mark.parametrize(("nodes", "silent"), [(1, 1), (4, 2), (10, 7), (10, 10)])
def test_nothing_is_evicted_while_many_are_silent_or_as_they_come_back(nodes, silent):
    site = one_on_each(nodes)
    site.silent = set(list(site.machines)[:silent])
    site.run_for(200)
    while site.silent:
        site.silent.pop()
        site.run_for(2)
    assert site.nodes_of("web") == sorted(site.machines)


def test_several_lost_nodes_are_given_up_one_a_period():
    site = one_on_each(10)
    site.silent, left = {"n0", "n1", "n2"}, []
    site.run_for(30, lambda: left.append(len(site.silent & set(site.nodes_of("web")))))
    assert [left.count(2), left.count(1), left[-1]] == [2, 2, 0]


def test_time_in_which_the_constellation_was_down_or_frozen_does_not_count():
    site = one_on_each(3)
    site.silent = {"n0"}
    site.run_for(15)
    site.now_s += 3600
    site.tick(site.now_s)
    site.run_for(19)
    assert site.nodes_of("web") == ["n0", "n1", "n2"]
    assert site.state.unready_nodes == 1

    restarted = PretendCluster(0, ledger=site.ledger.fork())
    restarted.machines, restarted.silent = site.machines, {"n0"}
    restarted.run_for(19)
    assert restarted.nodes_of("web") == ["n0", "n1", "n2"]
    restarted.run_for(2)
    assert "n0" not in restarted.nodes_of("web")


def test_a_name_has_one_live_agent():
    site = one_on_each(3)
    other = replace(site.machines["n0"], agent="other")
    with pytest.raises(NameTaken):
        site.report("n0", node=other)
    site.silent = {"n0"}
    site.run_for(4)
    site.report("n0", node=other)
    assert not list(site.intake.orders("n0", "a0"))
    with pytest.raises(NameTaken):
        site.report("n0")


def test_a_deleted_node_stays_deleted_until_its_agent_is_started_again():
    site = one_on_each(2)
    site.delete(Ref(Kind.NODE, "n0"))
    with pytest.raises(Retired):
        site.report("n0", ledger_id="ledger")
    site.report("n0")
    assert "n0" in site.state.nodes


def test_a_late_report_changes_nothing():
    site = PretendCluster(1)
    site.report("n0", session="s", sequence=5)
    site.report("n0", session="s", sequence=4, node=node("n0", 1, agent="a0"))
    assert site.state.capacity["cpu"] == 8000


def test_an_agent_takes_over_a_declared_node_keeps_its_cordon_and_sheds_what_it_cannot_hold():
    site = PretendCluster(0)
    site.put_all(node("n0", 8), work("low", "x", cpu=3), work("high", "x", cpu=3, priority=1))
    site.cordon("n0")
    site.machines = {"n0": node("n0", 4, agent="a")}
    site.run_for(1)
    assert (site.nodes_of("low"), site.nodes_of("high"), site.state.nodes["n0"].cordoned) == ([""], ["n0"], True)
    assert site.put(node("n0", 8)).refusal.cause is Cause.CONFLICT


def test_drain_spares_running_jobs_until_told_not_to():
    site = PretendCluster(1)
    site.put_all(work("web", "serve"), work("job", "train", restart=Restart.NEVER))
    site.drain("n0")
    assert (site.nodes_of("web"), site.nodes_of("job")) == ([""], ["n0"])
    site.drain("n0", evict_jobs=True)
    assert site.nodes_of("job") == [""]


def test_a_capsule_that_its_node_evicts_is_placed_again_as_a_new_run():
    site = one_on_each(1)
    (first,) = site.orders()
    site.seen = lambda order: {"state": CapsuleState.PENDING, "reason": "Evicted"} if order == first else {}
    site.run_for(2)
    assert [order.run_id != first.run_id for order in site.orders()] == [True]


def test_a_new_agent_is_not_given_the_old_ones_runs():
    site = PretendCluster(1)
    site.put_all(work("web", "serve"), work("job", "train", restart=Restart.NEVER))
    before = {order.run_id for order in site.orders()}
    site.silent = {"n0"}
    site.run_for(4)
    site.machines, site.silent = {"n0": node("n0", 8, agent="new")}, set()
    site.run_for(1)
    assert [(order.capsule.mission, order.run_id in before) for order in site.orders()] == [("web", False)]
    assert site.capsules("job")[0].reason.startswith("Interrupted")


@pytest.mark.parametrize(("away_s", "cpu"), [(1, 1), (30, 8)])
def test_a_success_counts_even_if_the_node_comes_back_smaller_or_late(away_s, cpu):
    site = PretendCluster(2)
    site.cordon("n1")
    site.put(work("job", "train", cpu=4, restart=Restart.NEVER))
    (order,) = site.orders()
    site.silent = {"n0"}
    site.run_for(away_s)
    assert site.capsules("job")[0].pending == (away_s > 20)
    site.report(
        "n0", node=node("n0", cpu, agent="a0"), runs=(RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED),)
    )
    site.settle()
    (capsule,) = site.capsules("job")
    assert (capsule.state, site.intake.run_id(capsule), site.state.pending) == (
        CapsuleState.SUCCEEDED,
        order.run_id,
        {},
    )


def test_nodes_that_were_drained_and_switched_off_do_not_stop_a_failover():
    site = one_on_each(6)
    for name in ("n0", "n1", "n2"):
        site.drain(name)
    site.silent = {"n0", "n1", "n2", "n3"}
    site.run_for(25)
    assert set(site.nodes_of("web")) == {"n4", "n5"}
