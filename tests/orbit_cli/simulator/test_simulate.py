import json

import pytest

from benchmarks import hints, packing
from orbit_api import read_files
from orbit_api.client.files.tables import Table
from orbit_cli.simulator.figures import figures_of
from orbit_cli.simulator.offering import run_one
from orbit_cli.simulator.scenario import Scenario

NODES = "name,cpu_milli,memory_mib,gpu\na,4000,4096,2\nb,4000,4096,0\n"
WORK = """name,cpu_milli,memory_mib,cpu_limit_milli,cpu_usage_milli,memory_usage_mib
x,2000,1024,2500,1000,512
y,2000,1024,2500,2400,1100
"""


@pytest.fixture
def simulate(lab, write):
    def simulate(*flags, nodes=NODES, work=WORK, run=lab.json):
        return run("simulate", "--nodes", write("n.txt", nodes), "--workload", write("w.txt", work), *flags)

    return simulate


def test_first_fit_gives_every_published_figure_of_the_requests_model(data):
    folder = data / "requests-model"
    nodes = read_files(folder / "nodes.csv", table=Table.NODES)
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        scenario = Scenario.of(nodes, read_files(folder / f"{name}.csv"), repack=False)
        assert figures_of(run_one(scenario, "first-fit"), scenario).totals.items() >= expected.items(), name


def test_placements_have_the_files_own_names_and_unknown_usage_is_not_zero(simulate):
    result = simulate(work="name,cpu_milli,memory_mib,num_gpu,gpu_milli\nx,1,1,1,600\ny,1,1,1,600\nz,1,1,1,600\n")
    assert [(each["name"], each["node"], each["gpus"]) for each in result["placements"]] == [
        ("x", "a", [0]),
        ("y", "a", [1]),
    ]
    assert (result["placed"], result["unplaced"], result["gpu_allocated_percent"]) == (2, 1, 60)
    assert [result[key] for key in ("wasted_cpu_milli", "contended_cpu_milli", "throttled", "oom_killed")] == [None] * 4


def test_sweeps_give_one_run_for_each_combination(simulate):
    def figures(runs, *keys):
        return [tuple(run[key] for key in keys) for run in runs]

    assert figures(simulate("--request-factor", "50%,1,3"), "placed", "wasted_cpu_milli", "throttled") == [
        (2, 0, 1),
        (2, 1000, 0),
        (0, 0, 0),
    ]
    assert figures(simulate("--limit-factor", "1,1.5"), "throttled", "oom_killed") == [(1, 1), (0, 0)]
    runs = simulate("--policy", "first-fit,spread", "--usage-growth", "1,1.5")
    assert figures(runs, "policy", "contended_cpu_milli") == [
        ("first-fit", 0),
        ("first-fit", 1100),
        ("spread", 0),
        ("spread", 0),
    ]


def test_the_terminal_shows_reserved_against_used(simulate, lab):
    text = simulate("--policy", "first-fit", run=lab.orbit).stdout
    assert "[####################] 100%   [#################...]  85%" in text
    assert "It fits." in text


def test_bound_pods_stay_where_they_are_unless_asked_to_repack(simulate):
    def node(name):
        return {"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": "4", "memory": "4Gi"}}}

    def pod(name, node, cpu, phase="Running", owner="ReplicaSet"):
        metadata = {"name": name, "ownerReferences": [{"kind": owner, "name": "absent"}]}
        containers = [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]
        spec = {"nodeName": node, "containers": containers, "priorityClassName": "theirs", "priority": 5}
        return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}}

    pods = [
        pod("p", "a", "2"),
        pod("q", "b", "2"),
        pod("done", "a", "4", "Succeeded"),
        pod("agent", "b", "1m", owner="DaemonSet"),
    ]
    dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": [node("a"), node("b"), *pods]})
    files = {"nodes": dump, "work": "name,cpu_milli,memory_mib\nnew,3000,1"}
    kept, repacked = simulate(**files), simulate("--repack", "--policy", "first-fit", **files)
    assert (kept["fits"], {each["name"]: each["node"] for each in kept["placements"]}) == (
        False,
        {"p": "a", "q": "b", "agent": "b"},
    )
    assert {each["name"]: each["node"] for each in repacked["placements"]} == {
        "p": "a",
        "q": "a",
        "agent": "b",
        "new": "b",
    }


def test_a_fleet_counts_hints_that_totals_get_wrong_and_shapes_do_not(simulate):
    nodes = "name,cpu_milli,memory_mib,pods\na1,8000,9,9\nb1,12000,9,9\na2,8000,9,9\n"
    flags, work = ("--constellations", 2, "--refresh-every", 10), "name,cpu_milli,memory_mib\nx,12000,1\ny,12000,1\n"
    for more, expected in (((), (1, 0, 1)), (("--no-intents",), (2, 1, 1)), (("--by-totals",), (2, 1, 1))):
        result = simulate(*flags, *more, nodes=nodes, work=work)
        assert (result["hints"], result["wrong_hints"], result["placed"]) == expected


@pytest.mark.slow
def test_pack_is_above_the_published_record_on_the_trace(data):
    allocated, _ = packing.with_gpus("default", "pack", seed=0)
    assert allocated > packing.PUBLISHED["default"][1]


@pytest.mark.slow
def test_hints_hold_on_the_trace(data):
    wrong, missed, allocated = hints.measure("gpuspec33", "best-fit", "shapes and intents", seed=0)
    assert (wrong <= 0.5, missed <= 1, allocated > 90) == (True, True, True), (wrong, missed, allocated)
