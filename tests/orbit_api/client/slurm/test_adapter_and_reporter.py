"""Slurm is reported as it is, and takes work from the commands."""

import json
import os

import pytest

from orbit_api import Health, OrbitError, Proposal, Restart
from orbit_api.client.connections.addresses import address_of
from orbit_api.client.submit.dialer import Dialer
from orbit_cli.demo.processes import wait_for
from tests.harness.making import question, work

ON_SLURM = ("--selector", "site=hpc")


def test_one_listing_has_work_in_all_three_kinds(mixed):
    for site, flags in (("lab", ()), ("east", ("--image", "busybox")), ("hpc", ())):
        said = mixed.lab.orbit(
            "run",
            "-d",
            "--name",
            f"at-{site}",
            "--label",
            "all=kinds",
            "--selector",
            f"site={site}",
            *flags,
            "--",
            "true",
        )
        assert "no usable hint" not in said.stderr
    mixed.lab.orbit("wait", "at-lab", "at-east", "at-hpc", "--timeout", "90s")
    listed = mixed.lab.json("get", "missions", "--fleet", mixed.plane.address, "--label", "all=kinds")
    assert [(each["constellation"], each["state"]) for each in listed] == [
        (n, "Succeeded") for n in ("east", "hpc", "lab")
    ]


def test_the_reporter_follows_gpus_accounts_the_queue_partitions_features_and_drains(mixed):
    slurm = mixed.slurm

    def hinted(**needs):
        return bool(mixed.client.hint(question(selector={"site": "hpc"}, **needs)).hint)

    assert mixed.summary("hpc").capacity["gpu"] == 2000
    assert (hinted(gpu=2, gpu_models=("a100",)), hinted(gpu=3), hinted(gpu="0.5")) == (True, False, False)
    sbatch = (
        "sbatch",
        "--job-name=own",
        "--account=physics",
        "--gres=gpu:2",
        "--mem=1G",
        "--time=10",
        "--wrap=sleep 600",
    )
    slurm.run(*sbatch)
    slurm.run(*sbatch, "--array=1-6:2", "--comment=a|b\nRUNNING|")
    wait_for(lambda: mixed.summary("hpc").pending.get("gpu") == 6000, "the queue to show")
    assert (mixed.summary("hpc").used["gpu"], hinted(gpu=1)) == (2000, False)
    assert mixed.client.consumption("physics")[0].amount.spelled() == {
        "cpu": "4",
        "memory": "4Gi",
        "gpu": "8",
        "pods": "4",
    }
    assert max(next(each for each in mixed.summary("hpc").waits if each.resource == "gpu").free_in_s) > 500
    slurm.run("scancel", "--name=own")

    slurm.run("scontrol", "create", "PartitionName=long", "Nodes=n2", "DefMemPerCPU=100")
    slurm.run("scontrol", "update", "NodeName=n2", "AvailableFeatures=ib,avx", "ActiveFeatures=ib,avx")
    wanted = {"partition.slurm/long": "true", "feature.slurm/ib": "true"}
    wait_for(lambda: hinted(node_selector=wanted), "the labels to show")
    where = ("--node-selector", "partition.slurm/long,feature.slurm/ib=true")
    said = mixed.lab.orbit("run", *ON_SLURM, *where, "--", "sh", "-c", "echo $SLURM_JOB_PARTITION $SLURMD_NODENAME")
    assert said.stdout == "long n2\n"
    slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=disk")
    wait_for(lambda: not hinted(node_selector=wanted), "the drain to show")
    slurm.run("scontrol", "update", "NodeName=n2", "State=RESUME")


def test_the_reporter_asks_once_for_several_planes_and_says_when_its_view_is_stale(mixed, lab, monkeypatch):
    calls, broken = lab.directory / "calls", lab.directory / "broken"
    (wrapper := lab.directory / "sinfo").write_text(
        f'#!/bin/sh\necho >>{calls}\n[ ! -e {broken} ] && exec /usr/bin/sinfo "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.directory}:{os.environ['PATH']}")
    planes = [lab.plane(), lab.plane()]
    to_both = ("--fleet", ",".join(each.address for each in planes), "--report-every", "50ms")
    lab.serve("slurm", "report", "--name", "hpc", *to_both, "--no-accept-work").await_event("reporting")
    client = lab.fleet(planes[1])

    def summary_when(condition):
        return wait_for(
            lambda: [m.summary for m in client.constellations().constellations if condition(m.summary)], "it"
        )[0]

    seen = summary_when(lambda each: each.sequence > 60)
    assert (len(calls.read_text()) < seen.sequence / 10, seen.takes_work_by) == (True, "")
    broken.touch()
    assert "stale" in summary_when(lambda each: each.health is Health.DEGRADED).health_reason


def test_run_passes_on_requests_and_streams_and_the_code(mixed):
    script = (
        "echo $SLURM_CPUS_PER_TASK $CUDA_VISIBLE_DEVICES $SLURM_JOB_ACCOUNT $SLURM_MEM_PER_CPU; echo oh >&2; exit 9"
    )
    asks = ("--cpu", 2, "--memory", "1Gi", "--gpu", 1, "--gpu-model", "a100", "--team", "ml", "--time-limit", "90s")
    result = mixed.lab.orbit("run", *ON_SLURM, *asks, "--name", "it's $(x)", "--", "sh", "-c", script, code=9)
    assert (result.stdout, "oh\n" in result.stderr) == ("2 0 ml 512\n", True)
    assert mixed.slurm.run("squeue", "-h", "-t", "all", "-o", "%l", "-n", "it's $(x)") == "2:00\n"
    assert set((mixed.slurm.home / "ssh-calls").read_text().splitlines()) == {
        "-T -o BatchMode=yes -o ServerAliveInterval=30 -- login sh -s"
    }


def test_ranks_chains_and_holds(mixed):
    ranks = mixed.lab.orbit("run", *ON_SLURM, "--replicas", 2, "--", "sh", "-c", "echo $RANK of $WORLD_SIZE")
    assert sorted(ranks.stdout.splitlines()) == ["[rank 0] 0 of 2", "[rank 1] 1 of 2"]
    mixed.lab.orbit("run", *ON_SLURM, "-d", "--hold", "--name", "first", "--", "false")
    mixed.lab.orbit("run", "-d", "--after", "first", "--name", "never", "--", "true")
    mixed.lab.orbit("run", "-d", "--after-any", "first", "--name", "anyway", "--", "true")
    assert mixed.lab.json("get", "missions", "first")[0]["state"] == "Held"
    mixed.lab.orbit("release", "first")
    ended = mixed.lab.json("wait", "never", "anyway", "--timeout", "90s", code=1)
    assert {each["name"]: each["state"] for each in ended} == {"never": "Failed", "anyway": "Succeeded"}


def test_a_lost_reply_submits_once_whether_ssh_or_sbatch_loses_it(mixed):
    slurm = mixed.slurm
    (slurm.home / "lose-reply").touch()
    assert mixed.lab.orbit("run", *ON_SLURM, "--name", "lost-1", "--", "echo", "once").stdout == "once\n"
    timing_out = (
        '#!/bin/sh\n/usr/bin/sbatch "$@" >/dev/null\nrm $0\necho "sbatch: error: Socket timed out" >&2\nexit 1\n'
    )
    slurm.write_program("sbatch", timing_out)
    assert mixed.lab.orbit("run", *ON_SLURM, "--name", "lost-2", "--", "echo", "once").stdout == "once\n"
    assert [len(slurm.jobs_named(name)) for name in ("lost-1", "lost-2")] == [1, 1]


def test_of_two_jobs_for_one_mission_only_one_runs(mixed):
    mixed.slurm.write_program(
        "sbatch", '#!/bin/sh\nrm $0\n/usr/bin/sbatch "$@" >/dev/null\nexec /usr/bin/sbatch "$@"\n'
    )
    mixed.lab.orbit("run", *ON_SLURM, "--name", "twin", "--", "echo", "once")
    wait_for(lambda: not mixed.slurm.run("squeue", "-h", "-n", "twin"), "both to end")
    assert (len(mixed.slurm.jobs_named("twin")), mixed.lab.orbit("logs", "twin").stdout) == (2, "once\n")


def test_on_a_login_node_no_host_is_needed_and_a_fresh_runner_finds_the_job(mixed):
    home = mixed.slurm.home
    mixed.slurm.run("mkdir", "login", "a", "b", "c", "d")
    become = f'[ "$1" = -s ] && exec {" ".join(mixed.slurm.become)} /bin/sh -s'
    mixed.slurm.write_program("login/sh", f'#!/bin/sh\n{become}\nexec /bin/sh "$@"\n')

    def orbit(state, *words, stdin=None):
        variables = {"ORBIT_SLURM": "", "ORBIT_STATE_DIR": str(home / state), "PATH": f"{home}/login:/usr/bin:/bin"}
        return mixed.lab.orbit(*words, stdin=stdin, code=None, **variables)

    def submit(state, word):
        module = {"restart": "Never", "payloads": [{"command": ["echo", word]}]}
        return orbit(
            state,
            "submit",
            "-f",
            "-",
            *ON_SLURM,
            stdin=json.dumps({"kind": "Mission", "name": "local", "modules": [module]}),
        )

    assert [submit(state, "hi").stdout.split()[3:5] for state in "ab"] == [["hpc", "(created,"], ["hpc", "(unchanged)"]]
    assert "cannot be changed" in submit("c", "other").stderr
    assert orbit("d", "logs", "local", "--follow").stdout == "hi\n"
    assert len(mixed.slurm.jobs_named("local")) == 1


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (("--image", "x", "--gpu", "0.5"), "Slurm: a share of a GPU"),
        (("--download", "out", "--cpu-limit", 2, "--cpu", 1), "Slurm: a cpu limit other than its request"),
        (("--node-selector", "zone=a,feature.slurm/a&b"), "the node selector zone, the name 'a&b'"),
        (("--schedule", "0 2 * * *", "--priority-class", "high"), "priority_class, schedule"),
        (("--node-selector", "partition.slurm/absent"), "invalid partition"),
    ],
)
def test_what_slurm_cannot_express_is_refused_by_name_and_leaves_nothing(mixed, flags, named):
    assert named in mixed.lab.orbit("run", *ON_SLURM, "--name", "refused", *flags, "--", "true", code=125).stderr
    assert not mixed.slurm.jobs_named("refused")


def test_a_host_comes_only_from_the_user(mixed):
    assert "is not a host" in mixed.lab.orbit("get", "missions", "--slurm", "hpc=-oProxyCommand=x", code=1).stderr
    mixed.lab.orbit(
        "profile", "save", "hpc", "--slurm", "hpc=ada@login", XDG_CONFIG_HOME=(folder := str(mixed.slurm.home / "c"))
    )
    mixed.lab.orbit("get", "missions", XDG_CONFIG_HOME=folder, ORBIT_SLURM="")
    assert "-- ada@login sh -s" in (mixed.slurm.home / "ssh-calls").read_text()


def test_the_loser_of_a_race_is_not_told_that_its_job_was_made(mixed):
    def put(client, word):
        return client.apply([Proposal(work("raced", "echo", word, restart=Restart.NEVER), if_version=0)])[0]

    with Dialer(slurm_hosts={"hpc": "login"}).cluster(address_of(mixed.summary("hpc"))) as client:
        assert not put(client, "first").refusal
        found = iter([lambda _: None, client._find])  # It looked before the other had sent.
        client._find = lambda key: next(found)(key)
        assert "cannot be changed" in put(client, "second").refusal.message
        client._find = lambda _: None
        with pytest.raises(OrbitError, match="has a job that cannot be read"):
            put(client, "third")
    assert len(mixed.slurm.jobs_named("raced")) == 1
