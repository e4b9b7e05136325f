"""A service in several clusters, and its rollouts in Kubernetes."""

import json
import signal

import pytest

from orbit_cli.demo.processes import wait_for
from tests.harness.manifests import deployment, file_of, kube_job


def web(fleet, version, cpu="100m", replicas=1, **more):
    made = deployment("web", replicas, image=fleet.image, cpu=cpu, command=["sleep", "600"], env={"V": version, **more})
    made["spec"]["progressDeadlineSeconds"] = 12
    return made


def submit(fleet, objects, *flags, **settings):
    results = json.loads(
        fleet.fresh("submit", "-f", "-", "-o", "json", *flags, stdin=file_of(objects), **settings).stdout
    )
    return {each["constellation"]: each["result"] for each in results}


def versions(fleet):
    return {each["constellation"]: each["service_version"] for each in fleet.lab.json("get", "missions", "web")}


def test_copies_keep_to_different_regions_and_a_later_submit_changes_each(fleet):
    spread = "--spread-by", "region"
    assert submit(fleet, web(fleet, "1"), "--copies", 3, *spread, code=3) == {"": "no_room"}
    assert len(submit(fleet, web(fleet, "1"), "--copies", 2, *spread, "--dry-run")) == 2
    assert fleet.homes("web") == []
    first = submit(fleet, web(fleet, "1"), "--copies", 2, *spread, "--wait-ready")
    assert (set(first.values()), len(first), "west" in first) == ({"created"}, 2, True)
    assert submit(fleet, web(fleet, "1"), "--copies", "all", *spread) == dict.fromkeys(first, "unchanged")
    assert submit(fleet, web(fleet, "2")) == dict.fromkeys(first, "changed")
    assert fleet.orbit("rollout", "status", "web").stdout.count("version 2 is rolled out") == 2
    everywhere = submit(fleet, web(fleet, "2"), "--copies", "all", "--wait-ready")
    assert (sorted(everywhere), list(everywhere.values()).count("created")) == (["east", "lab", "west"], 1)
    assert versions(fleet) == {name: 2 if name in first else 1 for name in everywhere}
    listed = fleet.orbit("get", "missions")
    assert ("VERSION" in listed.stdout, "duplicates" in listed.stderr) == (True, False)


def test_a_rollout_stops_at_the_first_cluster_where_it_fails_and_is_undone_there(fleet):
    in_kubernetes = "--selector", "site in (east,west)"
    submit(fleet, web(fleet, "1"), "--copies", 2, *in_kubernetes, "--wait-ready")
    failed = fleet.fresh(
        "submit", "-f", "-", "--wait-ready", stdin=file_of(web(fleet, "2", cpu="99", EXTRA="x")), code=1
    )
    assert "it was changed in east, but default/web has passed its progress deadline" in failed.stderr
    assert "`orbit rollout undo web --kube-context east`" in failed.stderr
    assert "west was left as it is" in failed.stderr
    assert versions(fleet) == {"east": 2, "west": 1}
    with pytest.raises(Exception, match="returned non-zero"):
        fleet.east.kubectl("rollout", "status", "deployment/web")
    assert "east: " in fleet.orbit("rollout", "status", "web", code=1).stderr
    assert "choose with --kube-context" in fleet.orbit("rollout", "undo", "web", code=1).stderr
    fleet.orbit("rollout", "undo", "web", "--kube-context", "east", "--wait")
    east, west = (
        json.loads(k.kubectl("get", "deployment", "web", "-o", "json").stdout) for k in (fleet.east, fleet.west)
    )
    assert east["spec"]["template"] == west["spec"]["template"]
    assert [each["version"] for each in fleet.lab.json("rollout", "history", "web", "--kube-context", "east")] == [2, 3]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_undo_and_scale_do_what_kubectl_does_and_the_file_wins_again_afterwards(fleet, kind):
    def made(version, **more):
        each = web(fleet, version, **more) | {"kind": kind}
        del each["spec"]["progressDeadlineSeconds"]
        return each

    def spec(kube):
        return json.loads(kube.kubectl("get", kind, "web", "-o", "json").stdout)["spec"]

    for objects in (made("1", OLD="x"), made("2")):
        submit(fleet, objects, "--copies", 2, "--selector", "site in (east,west)", "--wait-ready")
    fleet.orbit("rollout", "undo", "web", "--kube-context", "east", "--wait")
    fleet.orbit("scale", "web", "--replicas", 2, "--kube-context", "east")
    for words in (("rollout", "undo"), ("scale", "--replicas=2"), ("rollout", "status")):
        fleet.west.kubectl(*words, f"{kind}/web")
    assert "2 of 2 replicas available" in fleet.orbit("rollout", "status", "web", "--kube-context", "east").stdout
    assert spec(fleet.east) == spec(fleet.west)
    assert (
        "no version 9"
        in fleet.orbit("rollout", "undo", "web", "--to-version", 9, "--kube-context", "east", code=1).stderr
    )
    submit(fleet, made("2"), "--kube-context", "east")
    assert ("OLD" in str(spec(fleet.east)), spec(fleet.east)["replicas"]) == (False, 1)


def test_a_copy_in_a_silent_cluster_fails_the_command_and_the_others_are_changed(fleet):
    submit(fleet, web(fleet, "1"), "--copies", "all")
    wait_for(lambda: "lab" in fleet.orbit("get", "consumption", "-o", "json").stdout, "the plane to know")
    fleet.rig.server.kill()
    try:
        for flags in ((), ("--copies", "all"), ("--wait-ready",)):
            results = submit(fleet, web(fleet, str(flags)), *flags, code=1)
            assert results == {"east": "changed", "west": "changed", "lab": "error"}
    finally:
        fleet.rig.restart()


def test_a_job_has_no_copies(fleet):
    assert (
        "must run only once"
        in fleet.orbit("submit", "-f", "-", "--copies", 2, stdin=file_of(kube_job("once")), code=1).stderr
    )


def test_with_the_plane_dead_a_selector_changes_only_the_copies_that_it_matches(fleet):
    own = "--kube-context", "east,west", "--fleet", fleet.plane.address
    submit(fleet, web(fleet, "1"), "--copies", 2, "--selector", "site in (east,west)")
    canary = "submit", "-f", "-", "--selector", "site=east", *own
    fleet.orbit(*canary, stdin=file_of(web(fleet, "1")))
    fleet.plane.process.send_signal(signal.SIGSTOP)
    try:
        assert "selector cannot be checked" in fleet.fresh(*canary, stdin=file_of(web(fleet, "2")), code=1).stderr
        assert fleet.orbit(*canary, stdin=file_of(web(fleet, "2"))).stdout == "Mission default/web -> east (changed)\n"
    finally:
        fleet.plane.process.send_signal(signal.SIGCONT)
    wait_for(lambda: versions(fleet) == {"east": 2, "west": 1}, "only one copy to change")
