"""What Orbit says of a job is what Slurm says. `make test-current-slurm` runs these on a newer Slurm too."""

import subprocess

import pytest

from orbit_api.client.slurm.adapter.records import QueueRow, Record, Run
from orbit_api.client.slurm.adapter.sbatch_script import batch_job
from orbit_api.client.slurm.history import SlurmHistory
from orbit_api.client.slurm.rows import MARK, exit_code_in
from orbit_api.model.history import RunEnd
from orbit_api.model.proposals import Proposal
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.making import task

ON_SLURM = ("--slurm", "hpc=login")


def started(mixed, name, script, *flags):
    """`orbit run`, once the script has printed a line, and the job's id."""
    words = [*ORBIT, "run", *ON_SLURM, "--name", name, *flags, "--", "sh", "-c", script]
    running = mixed.lab.adopt(subprocess.Popen(words, env=mixed.lab.environment, stdout=subprocess.PIPE, text=True))
    assert running.stdout.readline()
    return running, mixed.slurm.jobs_named(name)[0]


def status(mixed, name):
    (found,) = mixed.lab.json("get", "missions", name, *ON_SLURM)
    return found["state"]


@pytest.mark.parametrize(
    ("text", "code"), [("0:9", 137), ("0:125", 137), ("9", 137), ("3:0", 3), ("768", 3), ("0:0", 0), ("0", 0)]
)
def test_both_forms_of_an_exit_code(text, code):
    assert exit_code_in(text) == code


@pytest.mark.parametrize(
    ("run", "state", "expected"),
    [
        (Run("n1", "10", "0", "20"), "A_LATER_STATE", "Running"),
        (Run("n1", "10", "0", "20"), "OUT_OF_MEMORY", "Failed"),
        (Run("n1", "10", "0", "20"), "FAILED", "Failed"),
        (Run("n1", "10", "0", "20", "stopped"), "", "Failed"),
        (Run("n1", "10", "0", "20", "stopped"), "COMPLETED", "Succeeded"),
        (Run("n1", "10", "0", "20"), "", "Succeeded"),
    ],
)
def test_slurms_state_decides_and_the_file_only_once_that_is_forgotten(run, state, expected):
    rows = [QueueRow("1", 0, state, 0, None, "None", "/f")] * bool(state)
    (capsule,) = Record("/f", task("a"), Proposal(task("a")), "1", "", {0: run}, rows).capsules()
    assert capsule.state == expected


def test_a_job_whose_script_is_killed_has_failed(mixed):
    assert mixed.lab.orbit("run", *ON_SLURM, "--name", "killed", "--", "sh", "-c", "kill -9 $PPID", code=137)
    assert status(mixed, "killed") == "Failed"


def test_a_job_that_exits_0_when_it_is_cancelled_is_cancelled_also_after_the_controller_has_forgotten_it(mixed):
    running, job = started(mixed, "polite", "trap 'exit 0' TERM; echo up; while :; do sleep 0.1; done")
    mixed.slurm.run("scancel", job)
    assert (running.wait(90), status(mixed, "polite")) == (125, "Cancelled")
    after = ("run", *ON_SLURM, "--after", "polite", "--", "true")
    assert "did not succeed" in mixed.lab.orbit(*after, code=125).stderr
    try:
        mixed.slurm.write_program("squeue", "#!/bin/sh\n")
        wait_for(lambda: "CANCELLED" in mixed.slurm.run("sacct", "-Xnj", job, "-o", "State%30"), "the database")
        assert status(mixed, "polite") == "Cancelled"
        mixed.slurm.write_program("sacct", "#!/bin/sh\nexit 1\n")
        assert status(mixed, "polite") == "Cancelled"
    finally:
        for name in ("squeue", "sacct"):
            (mixed.slurm.home / name).unlink(missing_ok=True)


@pytest.mark.parametrize("flags", [(), ("--replicas", "2")])
@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_a_job_gets_the_login_environment_what_is_named_and_the_umask(mixed, flags, export):
    (mixed.slurm.home / ".profile").write_text("export SITE=from-login; cd /\n")
    script, own = 'echo "[$DEPLOY_TOKEN] $NAMED $SITE $(umask) $HOME"', {"DEPLOY_TOKEN": "t", "NAMED": "n"}
    words = [
        "sh",
        "-c",
        'umask 027; exec "$@"',
        "sh",
        *ORBIT,
        "run",
        *ON_SLURM,
        *flags,
        "-e",
        "NAMED",
        "sh",
        "-c",
        script,
    ]
    said = subprocess.check_output(
        words, env=mixed.lab.environment | own | {"SBATCH_EXPORT": export}, text=True, timeout=120
    )
    assert [each.split("] ", bool(flags))[-1] for each in said.splitlines()] == [
        f"[] n from-login 0027 {mixed.slurm.home}"
    ] * (len(flags) or 1)


def test_each_rank_has_the_local_rank_of_its_one_device(mixed):
    script = 'echo $LOCAL_RANK "$CUDA_VISIBLE_DEVICES" | tr -c "0-9,\\n" " " | awk "{print \\$1, length(\\$2)}"'
    said = mixed.lab.orbit("run", *ON_SLURM, "--replicas", 2, "--gpu", 1, "--", "sh", "-c", script)
    assert sorted(said.stdout.splitlines()) == ["[rank 0] 0 1", "[rank 1] 0 1"]


@pytest.mark.parametrize("how", [(), ("State=SpecialExit",)])
def test_a_job_that_is_requeued_and_held_can_be_released_and_deleted(mixed, how):
    name = f"requeued-{len(how)}"
    running, job = started(mixed, name, "echo up; sleep 600")
    running.kill()
    for command, state in (("release", "Running"), ("delete", "")):
        mixed.slurm.run("scontrol", "requeuehold", *how, job)
        wait_for(lambda: status(mixed, name) == "Held", "it to be held", 60)
        assert name in [each["name"] for each in mixed.lab.json("queue", *ON_SLURM)]
        mixed.lab.orbit(command, "mission", name, *ON_SLURM)
        wait_for(lambda state=state: status(mixed, name) == state if state else True, "it to run again", 90)
    wait_for(lambda: not mixed.slurm.run("squeue", "-hj", job), "it to leave the queue")


def test_only_work_that_waits_for_room_counts_as_pending_and_the_queue_lists_it_all(mixed):
    sbatch = ("sbatch", "--job-name=own|\nPENDING|", "--account=slow", "--time=60", "--wrap=sleep 600")
    try:
        mixed.slurm.run(*sbatch, "--array=0-999%1")
        mixed.slurm.run(*sbatch, "--begin=now+1hour")
        wait_for(lambda: [each for each in mixed.client.consumption("slow") if each.amount.get("cpu")], "a report")
        wait_for(lambda: mixed.summary("hpc").used.get("cpu"), "a task to run")
        wait_for(lambda: not mixed.summary("hpc").pending, "nothing to count as waiting")
        assert mixed.client.consumption("slow")[0].amount["cpu"] == 2000
        listed = mixed.lab.json("queue", "--team", "slow", "--fleet", mixed.plane.address)
        assert sorted((each["constellation"], each["name"], each["capsules"]) for each in listed) == [
            ("hpc", "own|\nPENDING|", count) for count in (1, 999)
        ]
    finally:
        mixed.slurm.run("scancel", "--account=slow")


def test_history_and_accounting_read_sacct_and_totals_name_what_they_lack(mixed):
    mixed.lab.orbit("run", *ON_SLURM, "--name", "counted", "--team", "lab", "--cpu", 2, "--gpu", 1, "sleep", "2")
    mixed.lab.orbit("run", *ON_SLURM, "--name", "a|b", "--team", "lab", "sh", "-c", "exit 4", code=4)

    def ended():
        runs = {each["mission"]: each for each in mixed.lab.json("history", "--team", "lab", *ON_SLURM)}
        return {"counted", "a|b"} <= runs.keys() and runs

    runs = wait_for(ended, "the database")
    assert [(runs[name]["state"], runs[name]["exit_code"]) for name in ("counted", "a|b")] == [
        ("Succeeded", 0),
        ("Failed", 4),
    ]
    assert (runs["counted"]["cpu"], runs["counted"]["run_s"] >= 2) == (2, True)
    (total,) = mixed.lab.json("accounting", "--team", "lab", *ON_SLURM)
    own = mixed.slurm.run("sacct", "-XnDA", "lab", "-S", "now-1days", "-o", "CPUTimeRAW")
    assert total["cpu_hours"] * 3600 == pytest.approx(sum(map(int, own.split())))
    whole = mixed.lab.orbit("accounting", "--team", "lab", "--fleet", mixed.plane.address, code=1)
    assert ("lab" in whole.stdout, "leave out east (Kubernetes), west (Kubernetes)" in whole.stderr) == (True, True)


def test_work_with_an_image_does_not_run_outside_it(mixed):
    file = "{kind: Mission, name: imaged, modules: [{restart: Never, payloads: [{image: x, command: ['true']}]}]}"
    assert "has no apptainer" in mixed.fresh("submit", "-f", "-", *ON_SLURM, stdin=file, code=1).stderr


def test_a_deadline_is_carried(mixed):
    file = "{kind: Mission, name: due, deadline_s: 600, modules: [{restart: Never, time_limit_s: %d, payloads: [%s]}]}"
    too_long = mixed.fresh("submit", "-f", "-", *ON_SLURM, stdin=file % (600, "{command: ['true']}"), code=1)
    assert "does not end before the deadline" in too_long.stderr
    mixed.fresh("submit", "-f", "-", *ON_SLURM, stdin=file % (120, "{command: ['true']}"))
    mixed.lab.orbit("wait", "due", *ON_SLURM, "--timeout", "60s")
    shown = mixed.slurm.run("scontrol", "show", "job", mixed.slurm.jobs_named("due")[0])
    assert ("Deadline=20" in shown, "TimeLimit=00:02:00 TimeMin=N/A" in shown) == (True, True)


def test_each_rank_has_the_cpus_that_it_asked_for(mixed):
    script = 'scontrol show step "$SLURM_JOB_ID.$SLURM_STEP_ID"; sleep 1'
    said = mixed.lab.orbit("run", *ON_SLURM, "--replicas", 2, "--cpu", 2, "-e", "SLURM_CONF", "sh", "-c", script)
    assert "CPUs=4 Tasks=2" in said.stdout


def test_waiting_work_that_a_person_cancels_is_not_blamed_on_what_it_waits_for(mixed):
    running, first = started(mixed, "awaited", "echo up; sleep 600")
    for name in ("dropped", "doomed"):
        mixed.lab.orbit("run", *ON_SLURM, "-d", "--name", name, "--after", "awaited", "true")
    wait_for(lambda: "Dependency" in mixed.slurm.run("squeue", "-hn", "dropped", "-o", "%r"), "it to be tried")
    mixed.slurm.run("scancel", "--name=dropped")
    mixed.slurm.run("scancel", first)
    running.wait(90)

    def blamed():
        return [
            "DependencyNeverSatisfied" in mixed.lab.orbit("describe", "mission", name, *ON_SLURM).stdout
            for name in ("dropped", "doomed")
        ]

    jobs = ",".join(mixed.slurm.jobs_named(name)[0] for name in ("dropped", "doomed"))
    wait_for(lambda: mixed.slurm.run("sacct", "-Xnj", jobs).count("CANCELLED") == 2, "the ends", 90)
    assert blamed() == [False, True]
    try:
        mixed.slurm.write_program("squeue", "#!/bin/sh\n")
        assert blamed() == [False, True]
    finally:
        (mixed.slurm.home / "squeue").unlink()


def test_requeue_if_lost_is_carried(mixed):
    mixed.lab.orbit("run", *ON_SLURM, "--name", "again", "--requeue-if-lost", "true")
    assert "Requeue=1" in mixed.slurm.run("scontrol", "show", "job", mixed.slurm.jobs_named("again")[0])
    assert "--requeue" in batch_job(task("a", None, requeue_if_lost=True)).options


def test_a_job_that_is_resized_or_runs_in_another_cluster_has_not_failed():
    rows = [("7", "j", "u", "a", state, "0:0", "1", "2", "3", "n", "cpu=1", "") for state in ("RESIZING", "REVOKED")]
    history = SlurmHistory(lambda _: "".join(MARK.join(row) + MARK + "\n" for row in rows))
    assert [each.end for each in history.runs()] == [RunEnd.REQUEUED]
