import json

import pytest

from orbit_cli.demo.processes import wait_for
from tests.orbit_api.client.kubernetes.formats.test_sizes import JOB, manifest, template


@pytest.fixture
def fleet(lab):
    """own has 2 nodes of 8 CPUs, and cloud 100 of 16."""
    plane = lab.plane()
    for name, nodes, cpu in (("own", 2, 8), ("cloud", 100, 16)):
        lab.constellation(name, "--fleet", plane.address, "--label", f"site={name}", nodes=nodes, cpu=cpu)
    client = lab.fleet(plane)
    wait_for(lambda: sum(each.summary.node_count for each in client.constellations().constellations) == 102, "both")
    return "--fleet", plane.address


@pytest.mark.slow
def test_selectors_and_preferences(lab, fleet, write):
    def hinted(*flags, **variables):
        return lab.orbit("hint", "-o", "name", *fleet, *flags, **variables).stdout.strip()

    assert [hinted("--cpu", cpu, "--prefer", "site=own") for cpu in (8, 9)] == ["own", "cloud"]
    assert hinted("--cpu", 1, ORBIT_SELECTOR="site notin (cloud, other),site") == "own"
    assert hinted("--cpu", 1, "--node-selector", "kubernetes.io/hostname in (own-n1)") == "own"
    nowhere = lab.orbit("hint", "--cpu", 1, "--selector", "site=moon", *fleet, code=3)
    assert "no hint: no cluster matches the selector" in nowhere.stdout + nowhere.stderr
    work = write("w.csv", "name,cpu_milli,memory_mib\nw,1000,1\n")
    assert lab.json("submit", "-f", work, "--prefer", "site!=cloud", *fleet)[0]["constellation"] == "own"


def test_cannot_tell_is_not_no_room(lab, fleet):
    asking = "hint", "--cpu", 1, "--node-selector", "kubernetes.io/hostname=cloud-n7", *fleet
    assert lab.orbit(*asking, code=3).stdout.startswith("no hint: cannot tell, as summaries leave out kubernetes.io/h")
    answer = lab.json(*asking, code=3)
    assert answer["cannot_tell"]
    assert sorted(each["omitted_label"] for each in answer["rejections"]) == ["", "kubernetes.io/hostname"]
    lab.constellation("kept", *fleet, "--keep-label", "kubernetes.io/hostname", nodes=100)
    asking = "hint", "--cpu", 1, "--node-selector", "kubernetes.io/hostname=kept-n7", "-o", "name", *fleet
    wait_for(lambda: lab.orbit(*asking, code=None).stdout == "kept\n", "a hint by the kept label")


@pytest.mark.slow
def test_a_whole_manifest_and_each_of_its_workloads(lab, fleet, write):
    scaler = {"scaleTargetRef": {"name": "web"}, "minReplicas": 3, "metrics": [{"type": "External"}]}
    objects = [
        manifest("batch/v1", "CronJob", "nightly", jobTemplate={"spec": JOB}),
        manifest("apps/v1", "Deployment", "web", template=template(8)),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", **scaler),
    ]
    asking = "hint", "-f", write("app.json", json.dumps(objects)), *fleet
    assert lab.json(*asking, "--prefer", "site=own")["hint"]["constellation"] == "cloud"
    each = lab.json(*asking, "--each", "--selector", "site=own", "--intent", "build", code=3)
    assert [(one["name"], one["hint"] and one["hint"]["constellation"]) for one in each] == [
        ("nightly", "own"),
        ("web", None),
    ]
    assert lab.orbit(*asking, "--each", "-o", "name").stdout == "ml/nightly cloud\nml/web cloud\n"
    assert "ml/web: no hint" in lab.orbit(*asking, "--each", "--selector", "site=own", code=3).stdout


def test_a_plane_that_knows_nothing_yet_is_passed_over_for_one_that_does(lab, fleet):
    assert lab.json("hint", "--cpu", 1, "--fleet", lab.plane().address, *fleet)["hint"]
