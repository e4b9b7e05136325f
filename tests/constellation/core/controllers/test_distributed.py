from dataclasses import replace

from constellation.core.queries.listing import as_seen
from orbit_api import Restart, RunEnd
from tests.harness.making import key, task
from tests.harness.pretend import PretendCluster


def gang(name, ranks=3, cpu=4, **fields):
    return task(name, cpu, replicas=ranks, distributed=True, gang=True, **fields)


def variables(cluster, name):
    orders = [each for each in cluster.all_orders() if each.capsule.mission == name]
    return {each.capsule.slot: each.module.payloads[0].env for each in orders}


def with_addresses(*addresses):
    cluster = PretendCluster(len(addresses))
    for name, address in zip(list(cluster.machines), addresses, strict=True):
        cluster.machines[name] = replace(cluster.machines[name], address=address)
    cluster.run_for(0.5)
    return cluster


def test_all_ranks_are_told_the_same_place_to_meet():
    cluster = with_addresses("10.0.0.1", "10.0.0.2")
    cluster.put(gang("g", 2, 8))
    told, first = variables(cluster, "g"), next(each for each in cluster.capsules("g") if each.slot == "0")
    place = {"MASTER_ADDR": cluster.state.nodes[first.node].address, "MASTER_PORT": str(first.port)}
    assert told == {rank: {"RANK": rank, "LOCAL_RANK": "0", "WORLD_SIZE": "2", **place} for rank in "01"}


def test_a_loopback_address_is_not_given_to_another_machine():
    cluster = with_addresses("127.0.0.1", "10.0.0.2")
    cluster.put(gang("g", 2, 8))
    assert {rank: each["MASTER_ADDR"] for rank, each in variables(cluster, "g").items()} == {
        "0": "127.0.0.1",
        "1": "n0",
    }


def test_no_two_jobs_on_a_node_have_one_port(monkeypatch):
    monkeypatch.setattr("constellation.core.changes.ports._CHOSEN", range(20000, 20040))
    cluster = PretendCluster(1, cpu=100)
    cluster.put_all(*(gang(f"g{number}", 2, 1) for number in range(40)))
    assert {variables(cluster, f"g{number}")["1"]["MASTER_PORT"] for number in range(40)} == set(
        map(str, range(20000, 20040))
    )


def test_one_failure_ends_all_with_that_ranks_code():
    cluster = PretendCluster()
    cluster.put(gang("g"))
    cluster.end_runs(lambda capsule: {"0": 0, "2": 9}.get(capsule.slot))
    cluster.run_for(1)
    status = cluster.status("g")
    assert (status.state, status.exit_code, status.reason) == ("Failed", 9, "rank 2: Error: code 9")
    assert {each.slot: each.end for each in cluster.ended()} == {"0": "Succeeded", "1": "Cancelled", "2": "Failed"}
    assert cluster.state.used == {}
    cluster.end_runs(lambda _: None)
    cluster.retry(key("g"))
    cluster.run_for(1)
    assert sorted(variables(cluster, "g")) == ["0", "1", "2"]


def test_with_retries_all_restart_and_none_by_itself():
    cluster = PretendCluster()
    cluster.put(gang("g", restart=Restart.ON_FAILURE, max_restarts=2))
    assert {each.module.restart for each in cluster.all_orders()} == {Restart.NEVER}
    cluster.end_runs(lambda capsule: {"0": 0, "2": 9}.get(capsule.slot))
    cluster.run_for(5)
    assert [each.end for each in cluster.ended() if each.slot == "1"] == [RunEnd.REQUEUED, RunEnd.REQUEUED, "Cancelled"]
    assert [each.exit_code for each in cluster.ended() if each.slot == "0"] == [0, 0, 0]
    assert cluster.status("g").exit_code == 9


def test_a_rank_that_is_done_runs_again_if_its_gang_is_preempted_and_a_restart_forgets_none():
    cluster = PretendCluster(2)
    cluster.put(gang("g", 2, 8))
    cluster.end_runs(lambda capsule: 0 if (capsule.mission, capsule.slot) == ("g", "0") else None)
    cluster.run_for(1)
    assert cluster.status("g").state == "Running"
    done, _ = as_seen(cluster, cluster.capsules("g"), cluster.state.now_s)
    assert done.reason == "Completed; waiting for the other ranks"
    cluster.put(task("urgent", 8, priority=9))
    cluster.run_for(0.5)
    assert cluster.status("g").pending == 2
    cluster.finish("urgent")
    cluster.run_for(1)
    cluster = cluster.restarted()
    cluster.end_runs(lambda _: 0)
    cluster.run_for(1)
    assert cluster.status("g").state == "Succeeded"


def test_it_waits_for_agents_of_the_same_protocol():
    cluster = PretendCluster(1)
    cluster.machines["n0"] = replace(cluster.machines["n0"], agent_protocol=0)
    cluster.run_for(0.5)
    cluster.put(gang("g", 2, 1))
    assert (cluster.running(), "upgrade" in cluster.status("g").reason) == ([], True)
