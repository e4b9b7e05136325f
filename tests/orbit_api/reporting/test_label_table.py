import json
import random
import zlib
from dataclasses import replace

import pytest

from benchmarks import cloud, labels
from constellation.core.queries.inventory import inventory_of
from fleet.core.plane import Plane, PlaneTiming
from orbit_api import InvalidInput, Kind, Ref, Taint, Toleration
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.shape_cache import ShapeCache
from orbit_api.reporting.summary import summarise
from orbit_api.rules.label_table import LabelTable
from tests.harness.making import Bench, amounts, mission, node, question
from tests.orbit_api.reporting.test_summary import held, plane_over, promised, summary_of

HOSTNAME = "kubernetes.io/hostname"


def plane_with(summary):
    (plane := Plane(PlaneTiming(), 0)).register(summary, 0)
    return plane


@pytest.mark.parametrize(("nodes", "most_missed"), [(600, 0), (5000, 0.02)])
def test_selectors_on_a_clouds_labels_get_no_wrong_hint_and_miss_next_to_none(nodes, most_missed):
    outcome = labels.measure(nodes, questions=200, seed=2)
    assert (outcome.wrong, outcome.summary_bytes <= 64 * 1024, outcome.fitting > 80) == (0, True, True)
    assert outcome.missed <= most_missed * outcome.fitting


def test_labels_that_follow_from_another_are_stored_once_for_each_of_its_values():
    label_table = LabelTable.unpack(summarise(labels.loaded(600, random.Random(1)), Identity(name="c"), 1).label_table)
    family = label_table.labels["karpenter.k8s.aws/instance-family"]
    assert (family.follows.endswith("instance-type"), len(family.codes), label_table.omitted) == (True, 15, ())
    types, families = label_table.label(cloud.TYPE), label_table.label("karpenter.k8s.aws/instance-family")
    assert [types.values[n].split(".")[0] for n in types.codes] == [families.values[n] for n in families.codes]


def test_a_kept_label_is_told_where_it_would_have_been_left_out():
    bench = Bench(*(node(f"n{n}", labels={"zone": "abc"[n % 3], "rack": f"r{n // 2}"}) for n in range(4500)))
    asked = question(4, node_selector={"rack": "r7"})
    (rejection,) = plane_over(bench).hint(asked, 0).rejections
    assert (rejection.omitted_label, rejection.reason.startswith("cannot tell")) == ("rack", True)
    assert plane_over(bench).hint(question(5, node_selector={"rack": "r7"}), 0).rejections[0].reason == "short of cpu"
    assert (
        promised(plane_with(summarise(bench.read.inventory(), Identity(name="c"), 1, ShapeCache(["rack"]))), asked) == 2
    )


def test_a_kept_label_that_cannot_fit_costs_nodes_and_the_plane_then_cannot_tell():
    rng = random.Random(1)
    nodes = [node(rng.randbytes(20).hex(), 1 + n % 9) for n in range(4000)]
    plane = plane_with(summarise(inventory_of(Bench(*nodes)), Identity(name="c"), 1, ShapeCache([HOSTNAME])))
    roomy, small = (plane.hint(question(node_selector={HOSTNAME: nodes[n].name}), 0) for n in (8, 0))
    assert (bool(roomy.hint), small.rejections[0].omitted_label) == (True, HOSTNAME)


def test_more_kinds_of_taint_than_shapes_are_all_told():
    plane = plane_over(Bench(*(node(f"n{n}", taints=(Taint("team", str(n)),)) for n in range(200))))
    assert {promised(plane, question(4, tolerations=(Toleration("team", value=str(n)),))) for n in (0, 199)} == {1}


def test_a_label_table_follows_nodes_that_fill_change_and_go():
    rng, bench = random.Random(3), Bench()
    source, cache = bench.read.inventories(), ShapeCache()
    for step in range(120):
        name, zone = f"n{rng.randrange(12)}", {"zone": rng.choice("abc")}
        bench.put(rng.choice([node(name, 8, labels=zone, cordoned=rng.random() < 0.2), mission(f"m{step}")]))
        if rng.random() < 0.1:
            bench.delete(Ref(Kind.NODE, name)), bench.settle()
        asked = question(2, node_selector=zone)
        assert promised(plane_with(summarise(source.take(), Identity(name="c"), 1, cache)), asked) == held(bench, asked)


def rows_in(summary):
    table = LabelTable.unpack(summary.label_table)
    columns = {"count": table.count, "devices": table.devices, "zone": table.label("zone"), **table.free}
    rows = ({name: each.values[each.codes[row]] for name, each in columns.items()} for row in range(table.rows))
    return sorted(json.dumps({name: value for name, value in row.items() if value}, sort_keys=True) for row in rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_label_table_that_is_patched_has_the_rows_of_a_fresh_one(seed):
    rng, rare = random.Random(seed), amounts(cpu=4, pods=1, **{"example.com/fpga": 1})
    bench = Bench(*(node(f"n{n}", 8, gpu=2, pods=4, labels={"zone": "ab"[n % 2]}) for n in range(6)))
    bench.put(replace(node("rare"), capacity=rare))
    bench.put(mission("m0", node_name="rare"))  # The node is full, so its resource is not in the first table.
    source, cache = bench.read.inventories(), ShapeCache()
    for step in range(80):
        patched = summarise(source.take(), Identity(name="c"), 1, cache)
        assert rows_in(patched) == rows_in(summarise(bench.read.inventory(), Identity(name="c"), 1))
        bench.put(mission(f"m{step + 1}", gpu=rng.choice([None, "100m", "250m", "700m", 1])))
        if step >= 10:
            bench.delete(Ref(Kind.MISSION, f"m{step - 10}")), bench.settle()


def changed(packed, change):
    header, _, codes = zlib.decompress(packed).partition(b"\n")
    change(header := json.loads(header))
    return zlib.compress(json.dumps(header).encode() + b"\n" + codes)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda packed: packed[:-9],
        lambda _: b"no",
        lambda _: zlib.compress(b"0" * (5 << 20)),
        lambda _: zlib.compress(b"[" * 100_000),
        lambda packed: changed(packed, lambda header: header.update(rows=10**6)),
        lambda packed: changed(packed, lambda header: header.update(rows=0)),
        lambda packed: changed(packed, lambda header: header["columns"].pop(0)),
        lambda packed: changed(packed, lambda header: header["columns"][0].update(values=[-1])),
        lambda packed: changed(packed, lambda header: header["columns"][-1].update(values=[])),
        lambda packed: changed(packed, lambda header: header["columns"][-1].update(follows="none")),
    ],
)
def test_a_label_table_that_cannot_be_read_is_refused_and_changes_nothing(spoil):
    summary = summary_of(Bench(node("a", labels={"zone": "a"}), node("b")))
    plane = plane_with(summary)
    with pytest.raises(InvalidInput, match=r"summary\.label_table: is not a label table"):
        plane.register(replace(summary, sequence=2, label_table=spoil(summary.label_table)), 0)
    assert promised(plane, question(4)) == 2
