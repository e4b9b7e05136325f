import random
from collections import Counter
from dataclasses import replace

import pytest

from constellation.core.changes.missions import Scale
from constellation.core.ledger.records import Author
from constellation.core.queries.services import rollout_statuses
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Cause, Execution, Kind, Port, Ref, Restart
from orbit_api.model.keys import MissionKey
from tests.harness.invariants import stored_part
from tests.harness.making import Bench, node, quota
from tests.harness.pretend import PretendCluster
from tests.harness.serving import WEB, never_ready, progress, readiness_seen, ready, serving, versions, web


@pytest.mark.parametrize(
    ("replicas", "surge", "unavailable", "least_ready", "most"),
    [
        (8, "0", "25%", 6, 8),
        (10, "25%", "25%", 8, 13),
        (1, "0", "25%", 0, 1),
        (1, "25%", "25%", 1, 2),
        (4, "0", "0", 4, 5),
    ],
)
def test_a_rollout_uses_its_budgets_and_no_more(replicas, surge, unavailable, least_ready, most):
    cluster, total = serving(web("v1", replicas, surge, unavailable)), []
    counts = readiness_seen(cluster)
    cluster.ledger.follow(lambda _: total.append(len(cluster.capsules("web"))))
    cluster.put(web("v2", replicas, surge, unavailable))
    cluster.run_for(10)
    assert (min(counts), max(total)) == (least_ready, most)
    assert versions(cluster) == {"v2": replicas}
    assert progress(cluster) == ""


def test_a_broken_version_stops_the_rollout_and_going_back_restarts_nothing_that_works():
    cluster = serving(web("v1"))
    cluster.seen = never_ready("v2")
    cluster.put(web("v2"))
    cluster.run_for(30)
    assert versions(cluster) == {"v1": 6, "v2": 2}
    assert progress(cluster) == "0 of 2 new capsules are ready, 6 old remain; web-6 is not ready"
    survivors = {order.run_id for order in cluster.all_orders() if order.module.payloads[0].command == ("v1",)}
    cluster.put(web("v1"))
    cluster.run_for(5)
    assert versions(cluster) == {"v1": 8}
    assert survivors < {order.run_id for order in cluster.all_orders()}


@pytest.mark.parametrize("unavailable", ["0", "25%", "1", "50%"])
@pytest.mark.parametrize("surge", ["0", "25%"])
@pytest.mark.parametrize("sizes", [(2, 1), (1,), (3, 2, 1), (6, 1)])
def test_scaling_down_in_a_stuck_rollout_removes_what_serves_last(sizes, surge, unavailable):
    cluster = serving(web("v1", 4, surge, unavailable))
    cluster.seen = never_ready("v2")
    cluster.put(web("v2", 4, surge, unavailable))
    cluster.run_for(10)
    for replicas in sizes:
        before = versions(cluster)["v1"]
        cluster.put(web("v2", replicas, surge, unavailable))
        cluster.run_for(10)
        assert versions(cluster)["v1"] == min(before, replicas)
    cluster.seen = never_ready("v1")
    cluster.run_for(10)
    assert versions(cluster) == {"v2": 1}


def test_nor_does_what_serves_make_way_for_a_version_that_fits_nowhere():
    cluster = serving(web("v1", 4))
    for replicas in (4, 2, 1):
        cluster.put(web("v2", replicas, cpu=100))
        cluster.run_for(10)
    assert ready(cluster) == 1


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
    cluster.follow(lambda changes: entries.extend(changes.entries))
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


def exits_after(cluster, version, seconds):
    """It is ready at once, and is restarted between two reports."""

    def seen(order):
        is_bad = order.module.payloads[0].command[0] == version
        return {
            "execution": Execution(ready=True, restarts=int(cluster.now_s - order.capsule.placed_s) // seconds * is_bad)
        }

    cluster.seen = seen


@pytest.mark.parametrize("min_ready_s", [60, None])
def test_a_version_that_exits_soon_replaces_nothing_and_passes_its_deadline(min_ready_s):
    cluster = serving(web("v1", 3, "1", "0", min_ready_s=min_ready_s))
    exits_after(cluster, "v2", 3)
    cluster.put(web("v2", 3, "1", "0", min_ready_s=min_ready_s))
    failed = []
    cluster.run_for(130, lambda: failed.append(next(rollout_statuses(cluster, cluster.state.missions[WEB])).has_failed))
    assert versions(cluster) == {"v1": 3, "v2": 1}
    assert failed.index(True) / 2 == pytest.approx(60 + (min_ready_s or 5), abs=1)
    assert "must stay ready for" in progress(cluster)


def test_a_rollout_waits_until_the_agents_are_heard_after_a_restart():
    cluster = serving(web("v1", 4))
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.slot != "0")}
    cluster = cluster.restarted()
    cluster.put(web("v2", 4))
    assert (versions(cluster), "paused" in progress(cluster)) == ({"v1": 4}, True)
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.slot != "0")}
    cluster.run_for(3)
    assert [each.slot for each in cluster.capsules("web") if each.revision] == ["0"]


def test_recreate_makes_nothing_new_while_anything_old_is_left():
    cluster, mixed = serving(web("v1", 3, "0", "100%", in_place=True)), []
    cluster.ledger.follow(lambda _: mixed.append(len(versions(cluster))))
    cluster.put(web("v2", 3, "0", "100%", in_place=True))
    assert (max(mixed), versions(cluster)) == (1, {"v2": 3})


@pytest.mark.parametrize(("unavailable", "result"), [("25%", {"v2": 3}), ("0", {"v1": 3, "v2": 1})])
def test_with_a_fixed_port_on_every_node_an_old_capsule_makes_way_unless_that_is_forbidden(unavailable, result):
    payload = {"ports": (Port(number=80),)}
    cluster = serving(web("v1", 3, "25%", unavailable, payload=payload))
    counts = readiness_seen(cluster)
    cluster.put(web("v2", 3, "25%", unavailable, payload=payload))
    cluster.run_for(10)
    assert (versions(cluster), min(counts)) == (result, 2 + (unavailable == "0"))
    assert ("3 with port 80 taken" in progress(cluster)) == (unavailable == "0")


def history(cluster):
    admitted = cluster.state.missions[WEB]
    listed = (*admitted.past_versions, admitted.current_version)
    return {each.number: each.modules[0].payloads[0].command[0] for each in listed}


def test_undo_goes_back_with_the_present_count_and_history_is_bounded():
    cluster = serving(web("a", 2))
    assert cluster.undo(WEB, 0, Author()).refusal.message.endswith("has no earlier version")
    cluster.put_all(web("b", 2), web("c", 2), web("c", 3))
    first = cluster.undo(WEB, 0, Author(), "once")
    assert cluster.undo(WEB, 0, Author(), "once") == first
    cluster.run_for(5)
    assert (history(cluster.restarted()), versions(cluster)) == ({1: "a", 3: "c", 4: "b"}, {"b": 3})
    assert "its earlier ones are 1, 3" in cluster.undo(WEB, 2, Author()).refusal.message
    cluster.put_all(*(web(f"v{number}") for number in range(20)))
    assert list(history(cluster)) == list(range(14, 25))


def test_a_restart_replaces_each_capsule_once_and_the_same_file_then_changes_nothing():
    cluster = serving(web("v1", 4))
    counts, runs = readiness_seen(cluster), {order.run_id for order in cluster.all_orders()}
    cluster.restart(WEB, Author())
    cluster.run_for(5)
    assert (runs & {order.run_id for order in cluster.all_orders()}, min(counts), ready(cluster)) == (set(), 3, 4)
    assert cluster.put(web("v1", 4)).effect == "unchanged"


def test_a_fix_takes_the_room_of_a_version_that_never_served():
    cluster = serving(web("v1", 3, "1", "0", cpu=8), nodes=4)
    cluster.seen = never_ready("v2")
    cluster.put(web("v2", 3, "1", "0", cpu=8))
    cluster.delete(Ref(Kind.NODE, cluster.machines.pop(cluster.capsules("web")[0].node).name))
    cluster.put(web("v3", 3, "1", "0", cpu=8))
    cluster.run_for(5)
    assert ("v2" in versions(cluster), ready(cluster)) == (False, 3)


@pytest.mark.parametrize("change", [{"name": "renamed"}, {"per_node": True}])
def test_a_change_that_cannot_be_rolled_out_is_refused_under_a_firm_budget(change):
    for unavailable, is_refused in (("0", True), ("25%", False)):
        cluster = serving(before := web("v1", 1, unavailable=unavailable))
        after = replace(before, modules=(replace(before.modules[0], **change),))
        assert bool(cluster.put(after).refusal) == is_refused


def test_trouble_after_a_rollout_is_complete_does_not_fail_it():
    cluster = serving(web("v1", 2, min_ready_s=5))
    cluster.run_for(100)
    cluster.seen = never_ready("v1")
    cluster.run_for(3)
    (status,) = rollout_statuses(cluster, cluster.state.missions[WEB])
    assert (bool(status.waiting_for), status.has_failed) == (True, False)
