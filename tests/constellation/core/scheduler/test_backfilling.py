import pytest

from constellation.core.changes.missions import DeleteMission
from constellation.core.changes.nodes import Cordon, DeleteNode
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Cause, Spread
from orbit_api.model.keys import MissionKey
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.summary import summarise
from orbit_api.rules.waits import likely_wait_s
from tests.harness.making import Bench, job, mission, node


@pytest.fixture(params=QueueOrder)
def waiting(request):
    """Of 8 CPUs, 5 are busy until 100 s. A job of 6 waits for them, so 2 will be spare."""
    bench = Bench(node("n", 8), job("running", 5, 100), order=request.param)
    bench.put(job("big", 6, 1000))
    return bench


def estimates(bench):
    return {each.mission: each.estimated_start and each.estimated_start.timestamp() for each in bench.queue()}


def reserved(bench):
    return [each.work.sets[0].capsules[0].mission for each in bench.scheduler.reservations]


def test_work_with_a_limit_is_reserved_at_once(waiting):
    (row,) = waiting.queue()
    assert (row.position, row.mission, row.estimated_start.timestamp(), reserved(waiting)) == (1, "big", 100, ["big"])


@pytest.mark.parametrize(
    ("cpu", "limit_s", "starts"), [(3, 100, True), (3, 101, False), (3, 0, False), (2, 5000, True), (2, 0, True)]
)
def test_other_work_starts_only_if_it_ends_in_time_or_fits_in_what_is_spare(waiting, cpu, limit_s, starts):
    waiting.put(job("other", cpu, limit_s))
    assert ("other" in waiting.running()) == starts
    assert starts or waiting.reason("other").endswith("1 reserved for default/big, which is ahead in the queue")
    if limit_s == 100:
        waiting.finish("other", 100)
    assert waiting.finish("running", 100) == ["big"]


def test_what_is_spare_is_given_out_once(waiting):
    waiting.put(job("pair", 1, replicas=3))
    assert waiting.nodes_of("pair") == ["", "n", "n"]
    assert waiting.put(job("hinted", 1), only_if_fits=True).refusal.cause is Cause.NO_ROOM
    assert not waiting.put(job("brief", 1, 50), only_if_fits=True).refusal


def test_a_reservation_moves_up_when_work_ends_early_and_goes_with_its_work(waiting):
    waiting.put(job("long", 3, 5000))
    waiting.do(DeleteMission(MissionKey("default", "big")))
    assert waiting.running() == ["running", "long"]
    waiting.put(job("whole", 8, 10))
    assert estimates(waiting) == {"whole": 5000}
    waiting.finish("long", 20)
    assert estimates(waiting) == {"whole": 100}


def test_higher_priority_takes_reserved_room_and_the_estimate_says_so(waiting):
    waiting.put(job("urgent", 3, 500, priority=1))
    assert (waiting.running(), estimates(waiting)) == (["running", "urgent"], {"big": 500})


def test_a_node_event_elsewhere_cancels_nothing(waiting):
    waiting.put(job("long", 3, 5000))
    for change in (
        lambda: waiting.put(node("tiny", 1)),
        lambda: waiting.do(Cordon("tiny", True)),
        lambda: waiting.do(DeleteNode("tiny")),
    ):
        change()
        assert (waiting.running(), estimates(waiting)["big"]) == (["running"], 100)


def test_room_that_is_kept_without_limits_outlasts_node_events_too():
    bench = Bench(node("n"), job("a", 2), job("b", 2), reserve_after_s=10)
    bench.put_all(job("big", 4), job("small", 1))
    assert bench.finish("a", 11) == []
    bench.put(node("tiny", 0))
    bench.put(node("n", labels={"rack": "7"}))
    assert bench.finish("b") == ["big"]


def test_a_reservation_moves_off_a_node_that_is_cordoned():
    bench = Bench(node("m"), job("early", 4, 100), node("n"), job("late", 4, 200), policy="first-fit")
    bench.put(job("big", 4, 10))
    bench.do(Cordon("m", True))
    assert estimates(bench) == {"big": 200}


def test_a_reservation_is_on_the_nodes_and_devices_that_the_work_can_use():
    bench = Bench(node("a100", 16, gpu=4, gpu_model="A100"), node("t4", 16, gpu=4, gpu_model="T4"))
    bench.put(job("running", gpu=3, limit_s=100, gpu_models=("A100",)))
    bench.put(job("big", gpu=3, limit_s=10, gpu_models=("A100",)))
    bench.put_all(job("half", gpu=0.5, replicas=3, gpu_models=("A100",)), job("elsewhere", gpu=4))
    assert (bench.nodes_of("half"), bench.nodes_of("elsewhere")) == (["", "a100", "a100"], ["t4"])
    assert bench.finish("running", 100) == ["big"]


def test_a_wait_for_gpus_does_not_leave_the_other_nodes_without_a_reservation():
    bench = Bench(node("gpu", 4, gpu=1), node("cpu", 8), job("trainer", 4, 9000, gpu=1), job("running", 4, 100))
    bench.put(job("next-trainer", 4, 9000, gpu=1))
    bench.put(job("big", 8, 100))
    bench.put(job("small", 1, 5000))
    assert (reserved(bench), len(bench.queue())) == (["next-trainer", "big"], 3)


def test_behind_work_without_a_limit_room_is_kept_only_after_the_wait():
    bench = Bench(node("n"), job("a", 1), job("b", 1), job("c", 1), reserve_after_s=300)
    bench.put(job("big", 4, 60))
    bench.put(job("small", 1, 5))
    assert bench.finish("small", 5) == []
    assert estimates(bench) == {"big": None}
    bench.put(job("passes", 1, 5))
    bench.finish("passes", 301)
    bench.put(job("barred", 1, 5))
    assert bench.reason("barred").endswith("kept for default/big, which has waited longer")


def test_work_without_a_limit_is_reserved_once_it_has_waited_though_nothing_happens():
    bench = Bench(node("n"), job("running", 2, 1000), reserve_after_s=300)
    bench.put(mission("service", 4))
    bench.settle(301)
    assert reserved(bench) == ["service"]


def test_a_replica_that_its_spread_rule_can_never_place_keeps_nothing():
    bench = Bench(*(node(f"n{n}") for n in range(4)), reserve_after_s=1)
    bench.put(mission("web", 1, replicas=5, spread=(Spread(at_most=1),)))
    for second in range(1, 20):
        bench.put(job(f"j{second}", 3, replicas=4))
        assert all(bench.nodes_of(f"j{second}"))
        bench.finish(f"j{second}", second * 10)
    assert not bench.scheduler.reservations


def test_estimates_follow_one_another_down_the_queue_and_stop_where_limits_do():
    bench = Bench(node("n", 2), job("running", 2, 100), order=QueueOrder.FIFO)
    for name, cpu, limit_s in (("a", 2, 50), ("b", 1, 30), ("c", 1, 0), ("d", 1, 10), ("never", 3, 10), ("e", 2, 10)):
        bench.put(job(name, cpu, limit_s))
    assert estimates(bench) == {"a": 100, "b": 150, "c": 150, "d": 180, "never": None, "e": None}


def test_the_queue_is_filtered_and_runs_of_one_module_are_one_row():
    bench = Bench(node("n", 0), order=QueueOrder.FIFO)
    for each in (job("many", replicas=30, team="a"), job("gang", 2, replicas=3, gang=True, user="ada"), job("last")):
        bench.put(each)
    rows = [(each.position, each.mission, each.capsules, each.requests["cpu"]) for each in bench.queue()]
    assert rows == [(1, "many", 30, 30_000), (31, "gang", 3, 6000), (32, "last", 1, 1000)]
    assert [each.position for each in bench.queue(user="ada")] == [31]
    assert [each.position for each in bench.queue(team="default", mission="last")] == [32]
    assert [each.position for each in bench.queue(limit=2)] == [1, 31]


def summary_of(bench):
    return summarise(bench.read.inventory(), Identity(name="c"), 0)


def test_completions_that_have_yet_to_start_wait_in_the_queue_and_the_summary():
    bench = Bench(node("n", 2), job("sweep", 1, 100, replicas=2, completions=10))
    bench.put(job("after", 2, 10))
    assert [(each.mission, each.capsules) for each in bench.queue()] == [("after", 1), ("sweep", 8)]
    assert summary_of(bench).pending["pods"] == 9
    bench.finish("sweep", 100)
    assert summary_of(bench).pending["pods"] == 8
    bench.scale(MissionKey("default", "sweep"), "", 0)
    assert summary_of(bench).pending == {}


def test_a_summary_tells_a_short_wait_behind_a_long_queue_from_a_long_wait_behind_none():
    quick = Bench(node("n"), *(job(f"j{n}", 4, 60) for n in range(6)))
    slow = Bench(node("n"), job("long", 4, 36_000))
    assert [likely_wait_s(summary_of(each), {"cpu": 1000}) for each in (quick, slow)] == [360, 36_000]


def test_a_summary_shows_only_the_spare_room_of_a_reserved_node(waiting):
    assert [shape.free["cpu"] for shape in summary_of(waiting).free_shapes] == [2000]


def test_after_a_restart_each_kind_of_node_has_its_reservation():
    before = Bench(node("cpu", 8), node("gpu", 4, gpu=1), job("trainer", 4, 100, gpu=1), job("solver", 8, 200))
    bench = Bench(ledger=before.ledger.fork())
    bench.put(job("next-trainer", 1, 50, gpu=1)), bench.put(job("next-solver", 8, 50))
    assert sorted(reserved(bench)) == ["next-solver", "next-trainer"]


def test_work_that_is_stuck_behind_a_service_does_not_keep_other_nodes_from_being_kept():
    bench = Bench(node("cpu", 4), node("gpu", 2, gpu=2), mission("service", gpu=1), job("g", gpu=1))
    bench.put_all(*(job(f"s{number}") for number in range(4)))
    bench.put(job("stuck", gpu=2)), bench.put(job("wide", 4))
    bench.finish("g", 400)
    bench.put(job("later"))
    assert [bench.finish(f"s{number}") for number in range(4)] == [[], [], [], ["wide"]]


def test_an_estimate_counts_the_completions_that_are_ahead():
    bench = Bench(node("n", 4), job("sweep", 2, 100, replicas=2, completions=10), order=QueueOrder.FIFO)
    bench.put(job("wide", 4, 100))
    (wide,) = bench.queue(mission="wide")
    assert (wide.position, wide.reserved, wide.estimated_start.timestamp()) == (9, False, 500)
