"""What a restored ledger does with the jobs that it finds placed."""

import pytest

from constellation.core.changes.holds import MarkUnaccounted
from orbit_api import Kind, Ref, Restart
from orbit_api.model.agents import LedgerPosition, RunReport
from orbit_api.model.keys import MissionKey
from tests.harness.making import all_capsules, node, work
from tests.harness.pretend import PretendCluster


def restored_with(*missions):
    cluster = PretendCluster(nodes=2, cpu=4)
    cluster.put_all(*missions)
    cluster.do(MarkUnaccounted())
    return cluster


def report_unknown(cluster, name):
    orders = cluster.orders(name, cluster.machines[name].agent)
    cluster.report(name, runs=tuple(RunReport(run_id=each.run_id, unknown=True) for each in orders))


def job(name="job", cpu=4, **fields):
    return work(name, "x", cpu=cpu, restart=Restart.NEVER, **fields)


@pytest.mark.parametrize(
    "take_off",
    [
        lambda cluster: cluster.delete(Ref(Kind.NODE, "n0"), force=True) and cluster.machines.pop("n0"),
        lambda cluster: cluster.drain("n0", evict_jobs=True),
        lambda cluster: cluster.put(work("urgent", "x", cpu=4, priority=1, node_name="n0")),
        lambda cluster: report_unknown(cluster, "n0"),
    ],
)
def test_whatever_takes_it_off_its_node_holds_it(take_off):
    cluster = restored_with(job())
    take_off(cluster)
    cluster.settle()
    assert (cluster.nodes_of("job"), cluster.reason("job")[:5]) == ([""], "Held:")
    cluster.release(MissionKey("default", "job"))
    cluster.run_for(1)
    assert cluster.nodes_of("job") != [""]


def test_an_agent_that_can_look_for_the_run_is_waited_for():
    cluster = restored_with(job())
    cluster.report("n0", runs=())
    (order,) = cluster.all_orders()
    assert order.capsule.unaccounted
    cluster.report("n0", runs=(RunReport(run_id=order.run_id, unknown=True),))
    assert cluster.nodes_of("job") == [""]


def test_a_job_that_is_running_and_a_service_are_treated_as_ever():
    cluster = restored_with(job(), work("web", "x", cpu=4))
    cluster.report("n0"), cluster.report("n1", runs=())
    assert not any(each.unaccounted or each.pending for each in all_capsules(cluster.state))


def test_one_held_member_holds_its_gang_and_reserves_nothing():
    cluster = restored_with(job(replicas=2, gang=True))
    cluster.report("n0"), report_unknown(cluster, "n1")
    cluster.run_for(400)
    cluster.put(node("n2", 64))
    assert (cluster.nodes_of("job"), cluster.reason("job")[:5]) == (["", ""], "Held:")
    cluster.put(job("later", replicas=2))
    assert "" not in cluster.nodes_of("later")


def test_a_late_report_from_before_the_restore_does_not_vouch_for_a_job():
    cluster = restored_with(job())
    cluster.report("n0", obeyed=LedgerPosition(ledger_id="the original"))
    assert [each.capsule.unaccounted for each in cluster.all_orders()] == [True]
