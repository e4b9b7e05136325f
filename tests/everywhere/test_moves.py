"""Waiting work moves among all three kinds of cluster, with real processes."""

import json
import signal
from contextlib import ExitStack
from dataclasses import replace

import pytest

from orbit_api.client.connections.addresses import address_of
from orbit_api.client.moves.handover import handover_to
from orbit_api.client.moves.held_copy import hand_over
from orbit_api.client.submit.dialer import Dialer
from orbit_cli.demo.processes import wait_for
from tests.harness.making import key
from tests.harness.manifests import an_object, deployment, file_of, kube_job

PAIRS = [
    ("east", "west"),
    ("east", "lab"),
    ("east", "hpc"),
    ("hpc", "east"),
    ("hpc", "lab"),
    ("lab", "east"),
    ("lab", "hpc"),
]


class Died(BaseException):
    pass


class Dying:
    """A Site whose client dies just before one method, or does something else there."""

    def __init__(self, site, method, instead=None):
        self._site, self._method, self._instead = site, method, instead

    def __getattr__(self, name):
        if name == self._method:
            if not self._instead:
                raise Died
            self._instead()
        return getattr(self._site, name)


def only(fleet, site):
    return {"hpc": ("--slurm", "hpc=login"), "lab": fleet.rig.at}.get(site, ("--kube-context", site))


def queue(fleet, name, source, target, *flags, script="echo hello"):
    """At a full source."""
    fleet.fill(source)
    where = only(fleet, source)
    selector = "--selector", f"site in ({source},{target})"
    fleet.orbit(
        "run",
        "-d",
        "--name",
        name,
        "--movable",
        *where,
        *selector,
        "--image",
        fleet.image,
        *flags,
        "--",
        "sh",
        "-c",
        script,
    )


def rebalance(fleet, name, *flags, **settings):
    """Once the source's scheduler has tried the work."""
    return wait_for(
        lambda: [e for e in fleet.lab.json("rebalance", *flags, **settings) if e["name"] == name], "a move", 60
    )[0]


@pytest.fixture
def sites(fleet, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", fleet.lab.environment["XDG_CONFIG_HOME"])
    with ExitStack() as stack:
        dialer = Dialer(slurm_hosts={"hpc": "login"})
        yield lambda name: stack.enter_context(dialer.cluster(address_of(fleet.summary(name)))).moves


def move(source, target, name, at_source=("",), at_target=("",)):
    (work,) = wait_for(lambda: source.movable("default", name), "it to be tried", 60)
    opening = target.offer(work)
    assert not opening.objection
    handover = handover_to(replace(opening, standbys=target.identity().standbys), "")
    return hand_over(Dying(source, *at_source), work, Dying(target, *at_target), handover)


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_it_moves_with_its_files_and_the_commands_follow_it(fleet, write, tmp_path, source, target):
    write("code/greeting", "from the upload\n")
    name, before = f"{source}-to-{target}", fleet.s3.names_in(fleet.store)
    queue(fleet, name, source, target, "--upload", "code", "--download", "out", script="cat greeting | tee out")
    only_source = only(fleet, source)
    following = fleet.start("logs", "--follow", name, *only_source)
    assert rebalance(fleet, name, "--dry-run")["result"] == "would_move"
    moved = rebalance(fleet, name)
    assert (moved["result"], moved["source"], moved["target"]) == ("moved", source, target), moved
    assert "Succeeded" in fleet.orbit("wait", name, *only_source).stdout
    assert following.communicate(timeout=60)[0] == "from the upload\n"
    fleet.orbit("cp", name)
    assert (fleet.homes(name), (tmp_path / "out").read_text()) == ([target], "from the upload\n")
    assert fleet.lab.json("describe", name)["moved_from"] == source
    if target == "lab":
        (run,) = (each for each in fleet.rig.client.history.runs() if each.mission == name)
        assert run.started_s - run.queued_s > 1
    assert f"deleted from {target}" in fleet.orbit("delete", "mission", name).stdout
    assert "there is no" in fleet.orbit("describe", name, *only_source, code=1).stderr
    assert fleet.s3.names_in(fleet.store) == before


def test_an_attached_run_moves_its_own_job_out_of_kubernetes(fleet, tmp_path):
    fleet.fill("east")
    flags = "--kube-context", "east", "--selector", "site in (east,hpc)", "--image", fleet.image, "--download", "out"
    ran = fleet.orbit("run", "--movable", *flags, "--", "sh", "-c", "echo here | tee out; exit 7", code=7)
    assert (ran.stdout, (tmp_path / "out").read_text(), "it has moved to hpc" in ran.stderr) == (
        "here\n",
        "here\n",
        True,
    )


@pytest.mark.parametrize(("source", "target"), [("east", "hpc"), ("hpc", "lab"), ("lab", "east")])
@pytest.mark.parametrize("step", ["receive", "decide", "release", "end"])
def test_two_movers_finish_what_a_dead_one_began(fleet, sites, source, target, step):
    queue(fleet, name := f"{step}-{source}", source, target)
    with pytest.raises(Died):
        move(sites(source), sites(target), name, (step,), (step,))
    for mover in [fleet.start("rebalance") for _ in range(2)]:
        mover.communicate(timeout=90)
    wait_for(lambda: fleet.orbit("rebalance", code=None) and fleet.homes(name) == [target], "it to move", 90)
    fleet.orbit("wait", name, "--timeout", "60s")
    assert fleet.orbit("logs", name).stdout == "hello\n"


@pytest.mark.parametrize("source", ["east", "hpc", "lab"])
def test_a_cancel_calls_off_a_move_whose_copy_is_waiting(fleet, sites, source):
    queue(fleet, name := f"unwanted-{source}", source, "west")
    with pytest.raises(Died):
        move(sites(source), sites("west"), name, ("decide",))
    where = only(fleet, source)
    fleet.orbit("cancel", name, *where)
    assert "Cancelled" in fleet.orbit("wait", name, code=1).stdout
    assert name not in fleet.west.kubectl("get", "pods").stdout


@pytest.mark.parametrize("source", ["east", "hpc"])
def test_a_job_that_starts_during_its_move_stays(fleet, sites, source):
    def start_it():
        if source == "east":  # As if the scheduler had bound a pod that its controller was about to delete.
            labels = json.loads(fleet.east.kubectl("get", "job", name, "-o", "json").stdout)["spec"]["selector"][
                "matchLabels"
            ]
            spec = {"nodeName": "k1", "containers": [{"name": "a", "image": "a"}]}
            fleet.east.add_pod({"metadata": {"name": "bound", "namespace": "default", "labels": labels}, "spec": spec})
            fleet.east.kubectl("delete", "pod", "bound", "--ignore-not-found")
        else:
            fleet.free("hpc")
            fleet.orbit("wait", name, "--slurm", "hpc=login", "--timeout", "60s")

    queue(fleet, name := f"eager-{source}", source, "west")
    assert move(sites(source), sites("west"), name, at_target=("receive", start_it)).taken == "no"
    assert (fleet.homes(name), sites(source).movable("default", name)) == ([source], [])
    fleet.free(source)
    fleet.orbit("wait", name, "--timeout", "60s")


def test_a_copy_that_someone_resumes_by_hand_does_not_start(fleet, sites):
    for target in ("west", "hpc"):
        queue(fleet, name := f"nudged-{target}", "lab", target)
        with pytest.raises(Died):
            move(sites("lab"), sites(target), name, ("decide",))
    fleet.west.kubectl("patch", "job", "nudged-west", "-p", '{"spec": {"suspend": false}}')
    fleet.slurm.run("scontrol", "release", *fleet.slurm.jobs_named("nudged-hpc"))
    wait_for(lambda: "nudged" not in fleet.slurm.run("squeue", "--format=%j"), "it to give up", 60)
    assert "nudged" not in fleet.west.kubectl("get", "pods").stdout
    assert not [each for each in sites("hpc").movable(*key("nudged-hpc")) if not each.admitted.handover]
    fleet.free("lab")
    fleet.orbit("wait", "nudged-west", "nudged-hpc", "--timeout", "90s")
    assert fleet.orbit("logs", "nudged-hpc").stdout == "hello\n"


def test_a_manifest_moves_as_it_was_written_and_what_cannot_move_says_why(fleet):
    fleet.fill("east")
    own = {"command": ["echo", "as written"], "cpu": "1"}
    fancy = kube_job("fancy", **own)
    fancy["spec"]["template"]["spec"]["volumes"] = [{"name": "v", "hostPath": {"path": "/data"}}]
    fancy["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "v", "mountPath": "/data"}]
    files = {
        "fancy": [fancy],
        "with-more": [kube_job("with-more", **own), an_object("ConfigMap", "more")],
        "queued": [kube_job("queued", {"labels": {"kueue.x-k8s.io/queue-name": "q"}}, {"suspend": True}, **own)],
        "web": [deployment("web", cpu="1")],
    }
    submit = "submit", "-f", "-", "--movable", "--selector", "site in (east,lab,west)"
    for objects in files.values():
        fleet.orbit(*submit, "--kube-context", "east", stdin=file_of(*objects))
    fleet.fill("west")
    for name, why in (
        ("fancy", "only Kubernetes"),
        ("with-more", "other objects"),
        ("queued", "Kueue"),
        ("web", "a Deployment stays"),
    ):
        assert why in rebalance(fleet, name)["reason"]
    fleet.free("west")
    assert rebalance(fleet, "fancy")["target"] == "west"
    fleet.orbit("wait", "fancy", "--timeout", "60s")
    assert "hostPath" in fleet.west.kubectl("get", "job", "fancy", "-o", "yaml").stdout
    assert "-> west (unchanged)" in fleet.orbit(*submit, stdin=file_of(fancy)).stdout


def test_a_move_gives_no_ones_work_the_movers_rights(fleet, tmp_path):
    queue(fleet, "hers", "east", "hpc")
    stranger = {"XDG_CONFIG_HOME": str(tmp_path)}
    assert "under your account" in rebalance(fleet, "hers", **stranger)["reason"]
    assert rebalance(fleet, "hers")["target"] == "hpc"
    queue(fleet, "with-files", "east", "west", "--download", "out")
    assert "your rights" in rebalance(fleet, "with-files", "--files-store", fleet.store, **stranger)["reason"]
    fleet.orbit("delete", "mission", "with-files")


def test_a_pass_moves_no_more_than_the_target_has_room_for(fleet):
    fleet.fill("lab")
    for number in range(3):
        flags = "--name", f"wide-{number}", "--cpu", 5, "--selector", "site in (lab,west)", "--image", fleet.image
        fleet.rig.orbit("run", "-d", "--movable", *flags, "--", "sleep", "60")
    assert sorted(each["result"] for each in fleet.lab.json("rebalance")) == ["moved", "stays", "stays"]


def test_with_the_plane_frozen_nothing_moves_and_the_work_starts_where_it_is(fleet):
    queue(fleet, "patient", "east", "west")
    rebalance(fleet, "patient", "--dry-run")
    fleet.plane.process.send_signal(signal.SIGSTOP)
    try:
        assert "no move can begin" in fleet.orbit("rebalance").stderr
        assert (
            json.loads(fleet.east.kubectl("get", "job", "patient", "-o", "json").stdout)["metadata"]["generation"] == 1
        )
        fleet.east.kubectl("delete", "job", "filler")
        fleet.orbit("wait", "patient", "--timeout", "60s")
    finally:
        fleet.plane.process.send_signal(signal.SIGCONT)
