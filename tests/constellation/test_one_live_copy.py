"""A job never runs beside an earlier copy of itself, with a real Constellation and real agents."""

import signal
import time

import pytest

from orbit_api import Kind, Reason
from orbit_cli.demo.processes import wait_for
from tests.harness.rig import Rig, lines_of

INDEXED_JOB = """
apiVersion: batch/v1
kind: Job
metadata: {{name: four}}
spec:
  suspend: {suspend}
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: c
          command: [sh, -c, 'echo $JOB_COMPLETION_INDEX >>{starts}; [ $JOB_COMPLETION_INDEX -lt 2 ] || exec sleep 600']
"""


def start_saving_job(rig, events, *flags):
    """It takes two seconds to save when it is told to stop."""
    script = f"trap 'sleep 2; echo exit >>{events}; exit' TERM; echo start >>{events}; while :; do sleep 0.1; done"
    rig.orbit("run", "-d", "--name", "job", *flags, "sh", "-c", script)
    lines_of(events, 1)


@pytest.mark.slow
def test_wait_and_dependents_come_after_a_cancelled_job_has_saved(rig, tmp_path):
    rig.agent()
    start_saving_job(rig, events := tmp_path / "events")
    rig.orbit("run", "-d", "--after-any", "job", "sh", "-c", f"echo after >>{events}")
    rig.client.cancel("job")
    assert [each.state for each in rig.capsules("job")] == ["Stopping"]
    rig.orbit("wait", "job", code=1)
    assert "exit" in events.read_text()
    assert lines_of(events, 3) == ["start", "exit", "after"]


@pytest.mark.parametrize("how", ["retry", "drain", "delete node"])
def test_it_starts_again_only_after_it_has_exited_though_another_node_is_free(rig, tmp_path, how):
    first = rig.agent()
    start_saving_job(rig, events := tmp_path / "events")
    rig.agent("n2")
    if how == "retry":
        rig.client.cordon("n1"), rig.client.cancel("job"), rig.client.retry("job")
    elif how == "drain":
        rig.orbit("drain", "n1", "--deadline", "1ms")
        assert "exit" in events.read_text()
    else:
        rig.lab.orbit("delete", "node", "n1", *rig.at)
        assert first.process.wait(30) == 0
    assert lines_of(events, 3) == ["start", "exit", "start"]


@pytest.fixture
def quick(lab):
    return Rig(lab, "--lost-after", "3s")


def await_loss(rig, name):
    wait_for(lambda: rig.capsules(name)[0].reason_code is Reason.NODE_LOST, "the node to be lost")


@pytest.mark.slow
def test_a_job_on_a_silent_node_is_not_started_elsewhere_and_ends_with_its_downloads(quick, tmp_path):
    agent, starts, go = quick.agent(), tmp_path / "starts", tmp_path / "go"
    script = f"echo >>{starts}; until [ -e {go} ]; do sleep 0.1; done; echo done >out"
    quick.orbit("run", "-d", "--name", "job", "--download", "out", "sh", "-c", script)
    quick.orbit("run", "-d", "--name", "eager", "--requeue-if-lost", "sleep", "600")
    quick.orbit("run", "-d", "--name", "unwanted", "sleep", "600")
    quick.ready("unwanted"), quick.agent("n2")
    agent.process.send_signal(signal.SIGSTOP)
    await_loss(quick, "job")
    quick.until("eager", lambda each: each.node == "n2")
    for words in (("retry", "job"), ("delete", "node", "n1")):
        assert "give --force" in quick.lab.orbit(*words, *quick.at, code=1).stderr
    assert "node n1 is not reporting" in quick.orbit("cancel", "unwanted").stderr
    assert "node n1 is not reporting" in quick.lab.orbit("delete", "mission", "unwanted", *quick.at).stderr
    go.touch()
    agent.process.send_signal(signal.SIGCONT)
    quick.orbit("wait", "job")
    quick.orbit("cp", "job", tmp_path / "here")
    assert ((tmp_path / "here/out").read_text(), starts.read_text()) == ("done\n", "\n")


@pytest.mark.slow
def test_a_lost_job_fails_once_its_limit_has_passed_and_force_gives_up_another(quick):
    agent = quick.agent()
    job = "{kind: Mission, name: timed, modules: [{restart: Never, time_limit_s: 4, grace_s: 1, "
    quick.orbit("apply", "-f", "-", stdin=job + "payloads: [{command: [sleep, '600']}]}]}")
    started_s = time.monotonic()
    quick.orbit("run", "-d", "--name", "endless", "sleep", "600")
    quick.ready("timed"), quick.ready("endless")
    agent.kill()
    quick.agent("n2")
    assert "NodeLost" in quick.orbit("wait", "timed", code=1).stdout
    assert time.monotonic() - started_s > 5
    quick.orbit("retry", "endless", "--force")
    quick.until("endless", lambda each: each.node == "n2")
    quick.lab.orbit("delete", "node", "n1", *quick.at)
    assert [each.name for each in quick.client.snapshot(Kind.NODE).nodes] == ["n2"]


@pytest.mark.slow
def test_a_suspended_job_keeps_its_successes(rig, tmp_path):
    def apply(suspend):
        rig.orbit("apply", "-f", "-", stdin=INDEXED_JOB.format(suspend=suspend, starts=starts))

    rig.agent()
    starts = tmp_path / "starts"
    apply("false")
    lines_of(starts, 4)
    wait_for(lambda: sum(each.finished for each in rig.capsules("four")) == 2, "two to succeed")
    apply("true")
    apply("false")
    assert sorted(lines_of(starts, 6)) == ["0", "1", "2", "2", "3", "3"]


def test_force_gives_up_the_jobs_of_a_deleted_node_whose_agent_has_gone(lab):
    rig = Rig(lab, "--collect-every", "15s")
    agent = rig.agent()
    rig.orbit("run", "-d", "--name", "job", "sleep", "600")
    rig.ready("job"), rig.agent("n2"), agent.kill()
    lab.orbit("delete", "node", "n1", *rig.at)
    assert "orbit delete node n1 --force" in rig.capsules("job")[0].reason
    lab.orbit("delete", "node", "n1", "--force", *rig.at)
    rig.until("job", lambda each: each.node == "n2")
