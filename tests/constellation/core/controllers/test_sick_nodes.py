"""A node is set aside only on the word of another, where the same work runs."""

from constellation.core.controllers.sick_nodes import FIRST_REST_S
from orbit_api import CapsuleState, Execution, Reason, Restart
from tests.harness.making import work
from tests.harness.pretend import PretendCluster

FAILED = {"state": CapsuleState.FAILED, "reason": "Error: it exited with code 1", "reason_code": Reason.ERROR}
RETRYING = {"reason": "Retrying after Error", "reason_code": Reason.RETRYING, "execution": Execution(exit_code=1)}
SUCCEEDED = {"state": CapsuleState.SUCCEEDED}


def sweeping(nodes, seen, tasks=400, **fields):
    cluster = PretendCluster(nodes, cpu=2)
    cluster.names = sorted(cluster.machines)
    cluster.seen = lambda order: seen(cluster.names.index(order.capsule.node), int(order.capsule.slot))
    cluster.put(
        work("sweep", "step", cpu=1, array=f"0-{tasks - 1}", replicas=tasks, **{"restart": Restart.NEVER} | fields)
    )
    return cluster


def aside(cluster):
    return [cluster.names.index(name) for name, node in cluster.state.nodes.items() if node.set_aside]


def test_a_node_that_fails_what_others_are_still_running_rests_and_then_for_longer():
    cluster = sweeping(2, lambda node, _: FAILED if node else {})
    cluster.run_for(5)
    assert (aside(cluster), cluster.status("sweep").failed < 20) == ([1], True)
    assert "it rests for 10m" in cluster.state.nodes[cluster.names[1]].set_aside
    cluster.run_for(FIRST_REST_S + 5)
    assert "it rests for 20m" in cluster.state.nodes[cluster.names[1]].set_aside


def test_a_script_that_fails_everywhere_or_now_and_then_takes_no_node_out():
    for seen in (lambda *_: FAILED, lambda _, task: FAILED if task * 7 % 10 < 6 else SUCCEEDED):
        cluster = sweeping(3, seen)

        def check(cluster=cluster):
            assert aside(cluster) == []

        cluster.run_for(30, check)


def test_a_node_is_taken_back_once_the_work_fails_on_its_witness_too():
    cluster = sweeping(2, lambda node, _: FAILED if node else SUCCEEDED)
    cluster.run_for(3)
    assert aside(cluster) == [1]
    cluster.seen = lambda _: FAILED
    cluster.run_for(1)
    assert aside(cluster) == []


def test_half_of_the_nodes_stay_in_use_when_work_runs_on_only_one():
    cluster = sweeping(5, lambda node, _: FAILED if node else SUCCEEDED)
    cluster.run_for(10)
    assert len(aside(cluster)) == 2


def test_a_retry_waits_for_another_node_and_comes_back_only_if_there_is_none():
    cluster = sweeping(2, lambda node, _: RETRYING if node else {}, tasks=3, restart=Restart.ON_FAILURE, max_restarts=2)
    cluster.run_for(1)
    cluster.seen = lambda _: {}
    (waiting,) = (each for each in cluster.capsules("sweep") if each.pending)
    assert (waiting.failed_on, "where it has failed at once" in cluster.reason("sweep")) == ((cluster.names[1],), True)
    cluster.cordon(cluster.names[0])
    cluster.run_for(1)
    (order,) = cluster.orders(cluster.names[1], cluster.machines[cluster.names[1]].agent)
    assert (order.module.max_restarts, order.may_retry_elsewhere) == (1, False)
