"""A silent cluster, a budget and a dry run, with Constellations."""

import json
import os

import pytest

from orbit_api import Health
from orbit_cli.demo.processes import wait_for
from tests.harness.making import mission
from tests.harness.manifests import deployment, file_of, kube_job


@pytest.fixture
def fleet(lab, write):
    """`gone` had work of the team ml when it fell silent."""
    plane = lab.plane("--stale-after", "1s", "--budgets", write("budgets.yaml", "teams: {tight: {cpu: 10}}"))
    lab.up, lab.gone = (lab.constellation(name, "--fleet", plane.address, cpu=16) for name in ("up", "gone"))
    lab.client(lab.gone).apply([mission("idle", replicas=0, team="idle"), mission("other", team="ml")])
    lab.reader, lab.at, lab.the_plane = lab.fleet(plane), ("--fleet", plane.address), plane
    wait_for(lambda: lab.reader.consumption("ml") and len(lab.reader.constellations().constellations) == 2, "reports")
    lab.gone.kill()
    wait_for(lambda: lab.reader.constellations().constellations[0].health is not Health.HEALTHY, "it to be stale")
    return lab


def submit(lab, objects, team, *flags, code=0):
    fresh = str(lab.directory / os.urandom(4).hex())
    return lab.orbit(
        "submit", "-f", "-", "--team", team, *flags, stdin=file_of(*objects), code=code, ORBIT_STATE_DIR=fresh
    )


@pytest.mark.slow
def test_a_named_job_waits_for_a_silent_cluster_that_had_its_teams_work_or_is_in_the_users_list(fleet):
    job, own = [kube_job("train")], ("--constellation", f"{fleet.up.address},{fleet.gone.address}")
    assert "--forget" in submit(fleet, job, "ml", *fleet.at, code=1).stderr
    assert "--forget" in submit(fleet, job, "idle", *fleet.at, code=1).stderr
    assert "--forget" in submit(fleet, job, "web", *own, code=1).stderr
    assert "--forget" in fleet.orbit("run", "--name", "train", "--team", "ml", *fleet.at, "true", code=125).stderr
    assert not fleet.client(fleet.up).snapshot().missions
    submit(fleet, job, "web", *fleet.at)
    submit(fleet, job, "web", *own)
    submit(fleet, [kube_job("") | {"metadata": {"generateName": "t-"}}], "ml", *fleet.at, *own)
    submit(fleet, job, "ml", *fleet.at, "--forget")
    fleet.the_plane.kill()
    submit(fleet, [kube_job("later")], "ml", *fleet.at, "--constellation", fleet.up.address)


@pytest.mark.slow
def test_an_update_of_a_service_fails_if_a_silent_cluster_may_have_a_copy(fleet):
    for team, code in (("ml", 1), ("web", 0)):
        submit(fleet, [deployment("web")], team, *fleet.at)
        said = submit(fleet, [deployment("web", image="app:2")], team, *fleet.at, code=code)
        assert ("-> up (changed)" in said.stdout, "was not updated" in said.stderr) == (True, bool(code))
        said = fleet.orbit("delete", "-f", "-", "--team", team, *fleet.at, stdin=file_of(deployment("web")), code=code)
        assert ("deleted from up" in said.stdout, "was not deleted" in said.stderr) == (True, bool(code))


@pytest.mark.slow
def test_strict_changes_no_copy_and_a_rollout_is_not_done_while_a_cluster_is_silent(fleet):
    submit(fleet, [deployment("web")], "ml", *fleet.at, code=None)
    said = submit(fleet, [deployment("web", image="app:2")], "ml", *fleet.at, "--strict", code=1)
    assert (said.stdout, "did not answer (--strict)" in said.stderr) == ("", True)
    said = fleet.orbit("rollout", "status", "web", "--team", "ml", *fleet.at, code=1)
    assert ("version 1 is rolled out" in said.stdout, "may have a copy" in said.stderr) == (True, True)


@pytest.mark.slow
def test_an_empty_listing_and_any_total_fail_while_a_cluster_is_silent(fleet):
    for words in (("get", "missions"), ("get", "missions", "-o", "json"), ("queue",), ("history",), ("accounting",)):
        assert "gone" in fleet.orbit(*words, *fleet.at, code=1).stderr.splitlines()[-1]
    fleet.client(fleet.up).apply([mission("there")])
    fleet.orbit("get", "missions", *fleet.at)


@pytest.mark.slow
def test_the_budget_holds_when_work_grows_and_not_when_it_shrinks(fleet):
    def sized(replicas, cpu, *flags, code=0):
        submit(fleet, [deployment("web", replicas, cpu=cpu)], "tight", *fleet.at, *flags, code=code)

    sized(2, "4")
    wait_for(lambda: fleet.reader.consumption("tight")[0].amount.get("cpu") == 8000, "it to count")
    sized(3, "4", code=4), sized(2, "6", code=4), sized(2, "5"), sized(4, "4", "--ignore-budget")
    wait_for(lambda: fleet.reader.consumption("tight")[0].over_budget, "it to count")
    sized(3, "4")


def test_a_standby_that_is_down_is_no_silent_cluster(lab, start_etcd):
    flags = ("--etcd", start_etcd(members=1).addresses[0])
    first = lab.constellation("c", *flags)
    wait_for(lambda: lab.orbit("get", "nodes", "--constellation", first.address, code=None).stdout, "it to lead")
    second = lab.constellation("c", *flags)
    both = ("--constellation", f"{first.address},{second.address}")
    wait_for(lambda: lab.client(first).status().standbys, "the standby to join")
    first.stop()
    wait_for(lambda: submit(lab, [kube_job("j")], "ml", *both, code=None).returncode == 0, "the job to be taken")
    assert json.loads(lab.orbit("history", *both, "-o", "json").stdout) == []
