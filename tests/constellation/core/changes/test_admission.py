import pytest

from constellation.core.changes.missions import Scale
from orbit_api import Cause, Effect, Mission, Module, Payload, read_files
from orbit_api.model.policy import Bounds, LimitRange, PriorityClass, Ratios
from tests.harness.making import Bench, amounts, mission, node, quota

WEB = ("default", "web")


def test_a_mission_over_quota_is_refused_whole_with_its_numbers():
    bench = Bench(quota(cpu=4), mission("first", 1))
    refusal = bench.put(mission("web", 1, replicas=4)).refusal
    assert refusal.message == "team default would exceed its quota: requests.cpu needs 4 more, with 1 of 4 used"
    assert (refusal.cause, refusal.asked, refusal.remaining) == (
        Cause.OVER_QUOTA,
        {"requests.cpu": 4000},
        {"requests.cpu": 3000},
    )
    assert bench.capsules("web") == []
    assert bench.put(mission("web", 1, replicas=4, team="other")).effect is Effect.CREATED


def test_refused_and_repeated_submissions_use_no_quota():
    bench = Bench(quota(cpu=4))
    for _ in range(10):
        bench.put_all(mission("big", 5), mission("web", 1))
    assert bench.put(mission("rest", 3)).effect is Effect.CREATED


def test_resizing_4_2_4_under_a_quota_of_4_succeeds():
    bench = Bench(node("n"), quota(cpu=4))
    assert not any(bench.put(mission("web", cpu)).refusal for cpu in (4, 2, 4))
    assert bench.nodes_of("web") == ["n"]


def test_lowering_a_quota_evicts_nothing_and_blocks_only_growth():
    bench = Bench(node("n"), mission("web", replicas=4), quota(cpu=1))
    assert bench.nodes_of("web") == ["n"] * 4
    assert bench.do(Scale(WEB, "", 5)).refusal.cause is Cause.OVER_QUOTA
    assert bench.do(Scale(WEB, "", 3)).effect is Effect.CHANGED
    assert bench.put(mission("web", 1, memory="1Gi", replicas=3)).effect is Effect.CHANGED


@pytest.mark.parametrize(
    ("hard", "key"),
    [
        ({"limits_cpu": 3}, "limits.cpu"),
        ({"pods": 1}, "pods"),
        ({"missions": 1}, "missions"),
        ({"gpu": 1}, "requests.gpu"),
    ],
)
def test_quotas_bind_limits_and_counts(hard, key):
    bench = Bench(quota(name="loose", cpu=100), quota(**hard), mission("a", gpu=1, limits={"cpu": 2}))
    assert list(bench.put(mission("b", gpu=1, limits={"cpu": 2})).refusal.asked) == [key]


def test_a_quota_on_limits_cannot_be_dodged_by_giving_none():
    bench = Bench(quota(limits_cpu=3))
    assert "must specify limits.cpu" in bench.put(mission("web")).refusal.message
    bench.put(LimitRange(default_limits=amounts(cpu=2)))
    assert bench.put(mission("web")).effect is Effect.CREATED


def test_the_quota_example_in_kubernetes_docs(data):
    folder = data / "manifests" / "kubernetes-website"
    bench = Bench(*read_files(folder / "quota-mem-cpu.yaml", folder / "quota-mem-cpu-pod.yaml").specs)
    refusal = bench.put(*read_files(folder / "quota-mem-cpu-pod-2.yaml").specs).refusal
    assert "requests.memory needs 700Mi more, with 600Mi of 1Gi used" in refusal.message


def test_the_limit_range_examples_in_kubernetes_docs(data):
    folder = data / "manifests" / "kubernetes-website"
    bench = Bench(*read_files(folder / "limit-mem-cpu-container.yaml", folder / "limit-range-pod-1.yaml").specs)
    payloads = bench.state.missions["default", "busybox1"].modules[0].payloads
    assert [(each.requests, each.limits) for each in payloads[1:]] == [
        (amounts(cpu="100m", memory="100Mi"), amounts(cpu="700m", memory="900Mi")),
        (amounts(cpu="500m", memory="200Mi"), amounts(cpu="500m", memory="200Mi")),
        (amounts(cpu="110m", memory="111Mi"), amounts(cpu="700m", memory="900Mi")),
    ]
    bench = Bench(*read_files(folder / "cpu-constraints.yaml").specs)
    refusal = bench.put(*read_files(folder / "cpu-constraints-pod-2.yaml").specs).refusal
    assert "its cpu limit, 1.5, is above the maximum, 0.8" in refusal.message


@pytest.mark.parametrize(
    ("limit_range", "message"),
    [
        (LimitRange(payload=Bounds(min=amounts(cpu=2))), "its cpu request, 1, is below the minimum, 2"),
        (LimitRange(payload=Bounds(max_ratio=Ratios.parse({"cpu": 2.5}))), "its cpu limit, 3, is more than 2.5 times"),
        (LimitRange(capsule=Bounds(max=amounts(memory="1Gi"))), "it has no memory limit"),
        (LimitRange(default_limits=amounts(memory="1Mi")), "the request, 1Gi, is above the limit, 1Mi"),
    ],
)
def test_a_limit_range_refuses_what_is_out_of_bounds(limit_range, message):
    refusal = Bench(limit_range).put(mission("web", 1, memory="1Gi", limits={"cpu": 3})).refusal
    assert refusal.cause is Cause.LIMIT_RANGE
    assert message in refusal.message


def test_a_maximum_stands_in_for_missing_defaults():
    bench = Bench(
        LimitRange(payload=Bounds(max=amounts(cpu=2))), Mission(name="web", modules=(Module(payloads=(Payload(),)),))
    )
    assert bench.capsules("web")[0].requests == bench.capsules("web")[0].limits == amounts(cpu=2)


def test_a_later_limit_range_replaces_no_capsule_when_scaling():
    bench = Bench(node("n"), mission("web"), LimitRange(default_requests=amounts(memory="1Gi")))
    (first,) = bench.capsules("web")
    bench.do(Scale(WEB, "", 2))
    assert bench.capsules("web")[0] is first


def test_priority_comes_from_the_class_the_default_or_the_built_in_ones():
    bench = Bench(PriorityClass(name="usual", value=5, global_default=True), PriorityClass(name="high", value=9))
    bench.put_all(
        mission("a"), mission("b", priority_class="high"), mission("c", priority_class="system-node-critical")
    )
    assert [each.priority for each in bench.state.missions.values()] == [5, 9, 2_000_001_000]
    assert bench.put(mission("d", priority_class="typo")).refusal.message == "there is no PriorityClass typo"
    assert bench.put(PriorityClass(name="x", value=1, global_default=True)).refusal.cause is Cause.CONFLICT


def test_only_if_fits_admits_and_places_at_once_or_says_whether_it_ever_could():
    bench = Bench(node("a"), node("b"), mission("there", 3))
    assert bench.put(mission("web", 3, replicas=2), only_if_fits=True).refusal.cause is Cause.NO_ROOM
    assert bench.put(mission("web", 3, replicas=3), only_if_fits=True).refusal.cause is Cause.NEVER_FITS
    assert bench.put(mission("web", 5), only_if_fits=True).refusal.cause is Cause.NEVER_FITS
    assert list(bench.state.missions) == [("default", "there")]
    outcome = bench.put(mission("web", 1, replicas=5), only_if_fits=True)
    assert (outcome.index, bench.nodes_of("web")) == (bench.ledger.index, ["a", "b", "b", "b", "b"])
