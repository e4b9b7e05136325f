import csv
import io
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from orbit_api import ConfigMap, Contents, JobFailed, Jobs, Kind, Ref, Restart, read_files
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT
from tests.harness.making import job, mission, node, quota, work
from tests.harness.rig import Rig, lines_of


@pytest.fixture
def forgetful(lab):
    """A rig whose ledger keeps the capsules of only three ended tasks."""
    patch = "from orbit_api.primitives import limits; limits.ENDED_TASKS = 3; import orbit_cli.__main__"
    rig = Rig(lab.running((sys.executable, "-c", patch)))
    rig.agent()
    return rig


@pytest.mark.slow
def test_tasks_that_were_pruned_lose_no_output_log_or_result(forgetful, lab, tmp_path):
    rig = forgetful
    rig.lab.working_dir = tmp_path
    script = "echo out $JOB_COMPLETION_INDEX; echo $JOB_COMPLETION_INDEX > result; [ $JOB_COMPLETION_INDEX != 2 ]"
    result = rig.orbit("run", "--name", "s", "--array", "0-19", "--download", "result", "sh", "-c", script, code=1)
    lines = [f"[task {index}] out {index}" for index in range(20)]
    assert sorted(result.stdout.splitlines()) == sorted(lines)
    assert [(tmp_path / f"s-{index}" / "result").read_text() for index in range(20)] == [f"{n}\n" for n in range(20)]
    assert len(rig.capsules("s")) <= 3
    rig.restart()
    assert rig.orbit("logs", "s", "--task", 2, "-f").stdout == "out 2\n"
    assert sorted(rig.orbit("logs", "s").stdout.splitlines()) == sorted(lines)
    rig.orbit("cp", "s:result", "copy", "--task", 1)
    assert (tmp_path / "copy").read_text() == "1\n"
    assert "exited with code 1" in rig.orbit("describe", "s", "--task", 2).stdout


def test_python_maps_waits_chains_and_reads_results(forgetful, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    jobs, values = Jobs(forgetful.server.address), [*range(10), "a b; $HOME", "-n"]
    sweep = jobs.map(["printf", "%s"], values, at_once=4, cpu=0.5, memory="64Mi")
    last = jobs.run(["sh", "-c", "echo done > out"], after=[sweep], downloads=["out"], name="last")
    assert sweep.results() == list(map(str, values))
    assert jobs.get("last").wait().exit_code == 0
    assert (last.download(tmp_path / "got")[0] / "out").read_text() == "done\n"

    flaky = jobs.map(["sh", "-c", f"[ -e {tmp_path}/mended -o $0 = good ] && echo $0"], ["good", "bad"])
    with pytest.raises(JobFailed, match="1 of 2 tasks did not succeed: 1"):
        flaky.results()
    (tmp_path / "mended").touch()
    flaky.retry()
    assert flaky.results() == ["good\n", "bad\n"]
    with pytest.raises(TimeoutError):
        (slow := jobs.run(["sleep", "600"], ranks=2)).wait(0.1)
    slow.cancel()
    assert slow.wait().state == "Cancelled"


@pytest.mark.slow
def test_retries_run_a_task_or_a_whole_gang_again_and_show_each_try(rig, tmp_path):
    rig.agent()
    third_time = f"echo x >> {tmp_path}/$CAPSULE_NAME; n=$(wc -l < {tmp_path}/$CAPSULE_NAME); echo try $n; [ $n = 2 ]"
    result = rig.orbit("run", "--name", "a", "--array", "0-1", "--retries", 3, "sh", "-c", third_time)
    assert sorted(result.stdout.splitlines()) == [f"[task {task}] try {n}" for task in (0, 1) for n in (1, 2)]
    assert "restarted once, after Error: it exited with code 1" in rig.orbit("describe", "a").stdout
    result = rig.orbit("run", "--replicas", 1, "--retries", 1, "sh", "-c", "echo once; exit 5", code=5)
    assert result.stdout == "[rank 0] once\n" * 2
    assert "rank 0 failed (Error: it exited with code 5), so all ranks start again" in result.stderr


@pytest.mark.slow
def test_a_raised_time_limit_holds_through_a_new_agent_and_the_warning_comes_before_it(rig, tmp_path):
    agent, noted = rig.agent(), tmp_path / "noted"
    script = f"trap 'echo warned >> {noted}' USR2; echo started >> {noted}; while :; do sleep 0.1; done"
    rig.orbit("run", "-d", "--name", "t", "--time-limit", "1h", "--signal", "B:SIGUSR2@59m58s", "sh", "-c", script)
    lines_of(noted, 2)
    agent.kill()
    rig.orbit("update", "t", "--time-limit", "3601s")
    rig.agent()
    lines_of(noted, 3)
    assert "before it has started" in rig.orbit("update", "t", "--time-limit", "1s", code=1).stderr
    rig.orbit("run", "-d", "--name", "cut", "--time-limit", "1h", "sleep", "600")
    rig.ready("cut")
    rig.orbit("update", "cut", "--time-limit", "1s")
    assert "time limit of 1s" in rig.orbit("wait", "cut", code=1).stdout
    assert noted.read_text().split()[:3] == ["started", "warned", "warned"]
    assert noted.read_text().count("started") == 1


@pytest.mark.slow
def test_a_job_outlives_the_limit_that_it_started_with(rig, tmp_path):
    rig.agent()
    command = ("job", "sh", "-c", "echo start; sleep 5; echo end")
    rig.apply(work(*command, restart=Restart.NEVER, time_limit_s=4))
    run = rig.ready("job").run
    rig.apply(work(*command, restart=Restart.NEVER, time_limit_s=600))
    assert (rig.finished("job").run, rig.orbit("logs", "job").stdout) == (run, "start\nend\n")


def test_describe_tells_who_preempted_a_capsule_after_it_runs_again(rig, tmp_path):
    rig.agent("n1", "--cpu", 1)
    rig.apply(work("low", "sleep", 600, cpu=1, restart=Restart.NEVER))
    rig.ready("low")
    rig.apply(work("urgent", "true", cpu=1, priority=9, team="ops", restart=Restart.NEVER))
    rig.finished("urgent"), rig.ready("low")
    story = [each["event"] for each in rig.lab.json("describe", "low", *rig.at)["events"]]
    assert story == [
        "queued",
        "placed on n1",
        "back in the queue: preempted by ops/urgent, which has a higher priority",
        "placed on n1",
    ]


def test_describe_keeps_to_a_screen_for_1000_capsules(rig):
    rig.apply(node("big", 600, pods=1000), mission("wide", replicas=1000))
    rig.client.wait([Ref(Kind.MISSION, "wide")])
    rig.apply(*(mission(f"urgent-{number}", priority=1) for number in range(30)))
    rig.client.wait(Ref(Kind.MISSION, f"urgent-{number}") for number in range(30))
    for what in (["wide"], ["node", "big"]):
        assert len(rig.orbit("describe", *what).stdout.splitlines()) <= 24
    assert "preempted by default/urgent" in rig.orbit("describe", "wide").stdout


@pytest.mark.slow
def test_filters_choose_work_for_get_hold_release_and_cancel(rig, lab):
    rig.apply(node("n", 2))
    for name, user, label in (("a", "ada", "x"), ("b", "ada", "y"), ("c", "ada", "y"), ("d", "bob", "y")):
        spec = {"kind": "Mission", "name": name, "labels": {"study": label}}
        spec["modules"] = [{"restart": "Never", "requests": {"cpu": 1}}]
        rig.orbit("apply", "-f", "-", "--wait", stdin=json.dumps(spec), LOGNAME=user)

    def names(*flags, kind="missions"):
        return "".join(each["name"][0] for each in lab.json("get", kind, *flags, *rig.at))

    assert (names("--user", "ada"), names("-l", "study!=x", "--state", "PENDING"), names()) == ("abc", "cd", "abcd")
    assert names("--user", "bob", "--state", "pending", kind="capsules") == "d"
    assert "ada(unverified)" in rig.orbit("get", "missions", "a").stdout
    rig.orbit("hold", "--user", "ada")
    assert "would be cancelled" in rig.orbit("cancel", "--all", "--dry-run").stdout
    rig.orbit("cancel", "a", "b")
    assert (names("--state", "held"), names("--state", "running")) == ("c", "d")
    rig.orbit("release", "--all")
    assert names("--state", "running") == "cd"
    for words in (["cancel"], ["cancel", "c", "--user", "bob"]):
        assert "Name the work, or else" in rig.orbit(*words, code=2, ORBIT_ALL="1", ORBIT_USER="ada").stderr
    assert "there is no Mission default/typo" in rig.orbit("cancel", "c", "typo", code=1).stderr
    assert names("--state", "cancelled") == "abc"


@pytest.mark.slow
def test_yaml_that_get_prints_is_applied_back_as_it_was(rig, lab, write):
    odd = ("null", "~", "", "1e3", "yes", " a\nb ", "$(X)", "é\x1b[2J", "0o7", "---")
    rig.apply(work("odd", "echo", *odd, restart=Restart.NEVER, array="0-2", replicas=2, time_limit_s=0.00001))
    rig.apply(ConfigMap(name="c", data=Contents({"k": "é\n".encode()})))
    files = [ROOT / "tests/stored" / name for name in ("cluster.yaml", "since-format-2.yaml")]
    rig.apply(*read_files(*files).specs, *read_files(ROOT / "examples/nodes.yaml").specs)
    for kind in (
        "missions",
        "nodes",
        "quotas",
        "limitranges",
        "priorityclasses",
        "autoscalers",
        "shares",
        "configmaps",
    ):
        text = rig.orbit("get", kind, "-o", "yaml").stdout
        assert {each["result"] for each in lab.json("apply", "-f", "-", *rig.at, stdin=text)} == {"unchanged"}
    assert yaml.safe_load(rig.orbit("get", "mission", "odd", "-o", "yaml").stdout)["name"] == "odd"
    assert "cannot be read back" in rig.orbit("get", "secrets", "-o", "yaml", code=1).stderr


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--array", "5-1"], "--array: '5-1' must count upwards"),
        (["--array", "0-9%0"], "must end with how many run at once"),
        (["--array", "0-9", "--replicas", "2"], "--array: cannot go with --replicas"),
        (["--after", ""], "--after: is empty"),
        (["--schedule", "0 25 * * *"], "--schedule: '0 25 * * *' has a bad hour"),
        (["--schedule", "@daily", "--time-zone", "Mars/Olympus"], "--time-zone: 'Mars/Olympus' is not a time zone"),
        (["--overlap", "forbid"], "--overlap: needs --schedule"),
        (["--signal", "KILL@5"], "--signal: 'KILL' is not one of"),
    ],
)
def test_bad_flags_are_refused(lab, flags, error):
    assert error in lab.orbit("run", "--constellation", "127.0.0.1:1", *flags, "true", code=125).stderr


@pytest.mark.slow
def test_history_and_accounting_across_a_fleet_name_who_did_not_answer(lab):
    plane = lab.plane()
    servers = [lab.constellation(name, "--fleet", plane.address) for name in "abc"]
    fleet = ("--fleet", plane.address)
    wait_for(lambda: len(lab.json("get", "constellations", *fleet)) == 3, "reports")
    for server in servers:
        client = lab.client(server)
        client.apply([job("=cmd()", 2, team="ml", user="+ada"), job("runs-on", 1, team="web")])
        client.wait([Ref(Kind.MISSION, "=cmd()", "ml"), Ref(Kind.MISSION, "runs-on", "web")])
        lab.orbit("cancel", "=cmd()", "--team", "ml", "--constellation", server.address)
    servers[2].kill()
    result = lab.orbit("history", *fleet, "--team", "ml", "--since", "1h", "-o", "csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(each["constellation"], each["name"], each["user"]) for each in rows] == [
        (c, "'=cmd()-0", "'+ada") for c in "ab"
    ]
    assert f"c ({servers[2].address}) did not answer" in result.stderr
    ml, web = json.loads((result := lab.orbit("accounting", *fleet, "-o", "json", code=1)).stdout)
    assert ml["cpu_hours"] == pytest.approx(sum(float(each["run_s"]) for each in rows) * 2 / 3600)
    assert (web["runs"], web["cpu_hours"] > 0, "these totals leave out c" in result.stderr) == (2, True, True)
    up = "--constellation", f"{servers[0].address},{servers[1].address}"
    assert lab.json("accounting", *up, "--until", "2020-01-01") == lab.json("history", *up, "--user", "bob") == []
    assert "is not a date" in lab.orbit("history", *fleet, "--since", "03/04/2026", code=1).stderr


def test_detached_work_waits_for_its_quota_in_the_constellation(rig):
    rig.agent()
    rig.apply(quota(cpu=1))
    rig.orbit("run", "-d", "--name", "first", "--cpu", 1, "sleep", 100)
    assert "waiting for quota" in rig.orbit("run", "-d", "--name", "second", "--cpu", 1, "true").stderr
    rig.orbit("cancel", "first")
    rig.orbit("wait", "second")


@pytest.mark.slow
def test_a_wait_that_starts_in_an_outage_does_not_take_that_for_a_failure(rig):
    rig.agent()
    rig.orbit("run", "--name", "done", "true")
    rig.server.kill()
    rig.orbit("wait", "done", "--timeout", 1, code=6)
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(rig.orbit, "wait", "done")
        time.sleep(1.5)
        rig.restart()
    assert "Succeeded" in waited.result().stdout
