"""An operator serves the wrong ledger, or an old one. No job runs twice, and none is stopped."""

import shutil
import signal
import subprocess

import pytest

from constellation.journal.etcd.client import delete
from orbit_api import Kind, Ref, Refused, Restart
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_outages import noting, until_exists
from tests.harness.lab import is_alive, program
from tests.harness.making import work
from tests.harness.rig import Rig, lines_of

pytestmark = pytest.mark.slow


class Job:
    """A `Never` job that is running, and notes each start."""

    def __init__(self, rig, name="job"):
        self.rig, self.name = rig, name
        self._starts, self._go = rig.lab.directory / f"{name}-starts", rig.lab.directory / f"{name}-go"
        rig.apply(noting(name, self._starts, until_exists(self._go), restart=Restart.NEVER))
        rig.ready(name)
        self.pid = int(lines_of(self._starts, 1)[0])

    @property
    def starts(self):
        return len(lines_of(self._starts, 1))

    def finish(self):
        self._go.touch()
        return self.rig.finished(self.name)

    def finish_and_delete(self):
        self.finish()
        wait_for(lambda: not self.rig.orbit("logs", self.name).returncode, "its log")
        kept = len(self._folders())
        self.rig.client.delete(Ref(Kind.MISSION, self.name))
        wait_for(lambda: len(self._folders()) < kept, "the agent to forget it")

    def held(self):
        (capsule,) = wait_for(lambda: [each for each in self.rig.capsules(self.name) if each.pending], "a hold")
        assert capsule.reason.startswith("Held: it was on node n1 before the restore")
        return capsule

    def _folders(self):
        return list(self.rig.lab.directory.glob("agents/*/runs/*"))


def refusal(agent):
    """The ledger that it says its work is from."""

    def said():
        return [each["cause"] for each in agent.events() if "--replaces-ledger" in each.get("cause", "")]

    return wait_for(said, "the agent to say why")[-1].split()[-1]


def run_another(rig):
    """Once it has run, the agent has obeyed all earlier orders."""
    rig.apply(work("another", "true", restart=Restart.NEVER))
    rig.finished("another")


@pytest.mark.parametrize("mistake", ["another directory", "no journal"])
def test_work_outlasts_a_wrong_ledger_and_a_restart_of_its_agent(rig, tmp_path, mistake):
    agent = rig.agent()
    job, ledger = Job(rig), rig.client.status().id
    rig.restart(*(("--data-dir", tmp_path / "lba") if mistake == "another directory" else ("--policy", "pack")))
    assert refusal(agent) == ledger
    rig.server.await_event("agents follow another ledger, and are refused")
    agent.kill()
    agent = rig.lab.serve(*agent.process.args[len(rig.lab.program) :])
    assert (refusal(agent), rig.client.snapshot(Kind.NODE).nodes, is_alive(job.pid)) == (ledger, (), True)
    rig.restart()
    assert (job.finish().execution.exit_code, job.starts) == (0, 1)


def test_an_operator_can_give_a_ledger_up(rig, tmp_path):
    agent = rig.agent()
    job = Job(rig)
    rig.restart("--data-dir", tmp_path / "new")
    rig.restart("--data-dir", tmp_path / "new", "--replaces-ledger", refusal(agent))
    wait_for(lambda: not is_alive(job.pid), "the old work to stop")
    run_another(rig)


def test_an_emptied_etcd_is_another_ledger(lab, start_etcd):
    etcd = start_etcd(members=1)
    rig = Rig(lab, journal=etcd.flag)
    agent = rig.agent()
    job = Job(rig)
    rig.server.stop()
    etcd.client.call("kv/deleterange", **delete("/orbit/", "/orbit0")["request_delete_range"])
    rig.restart()
    assert refusal(agent)
    assert (rig.client.snapshot(Kind.NODE).nodes, is_alive(job.pid)) == ((), True)


def test_a_job_that_no_agent_can_account_for_is_held_until_it_is_released(rig, lab, tmp_path):
    rig.agent()
    done, running = Job(rig), Job(rig, "running")
    rig.apply(work("queued", "true", cpu=1, restart=Restart.NEVER, node_selector={"arrives": "later"}))
    lab.orbit("constellation", "backup", tmp_path / "backup", *rig.at)
    done.finish_and_delete()
    lab.orbit("constellation", "restore", tmp_path / "backup", "--data-dir", tmp_path / "restored")
    rig.restart("--data-dir", tmp_path / "restored")
    assert "`orbit release job`" in done.held().reason
    rig.agent("n2", "--label", "arrives=later")
    rig.finished("queued")
    rig.restart("--data-dir", tmp_path / "restored")
    assert (running.finish().execution.exit_code, running.starts, done.held() and done.starts) == (0, 1, 1)

    assert rig.orbit("release", "running").stdout.endswith("has nothing that is held\n")
    assert rig.orbit("release", "job").stdout == "Mission default/job in lab released\n"
    assert (done.finish().execution.exit_code, done.starts) == (0, 2)


def test_the_original_is_refused_once_agents_follow_its_restore(rig, lab, tmp_path):
    agent = rig.agent()
    lab.orbit("constellation", "backup", tmp_path / "backup", *rig.at)
    lab.orbit("constellation", "restore", tmp_path / "backup", "--data-dir", tmp_path / "restored")
    rig.restart("--data-dir", tmp_path / "restored")
    job, ledger = Job(rig), rig.client.status().id
    rig.restart()
    assert (refusal(agent), is_alive(job.pid)) == (ledger, True)


@pytest.mark.parametrize("meanwhile", ["nothing", "another directory", "no journal"])
def test_a_data_directory_that_is_copied_back_counts_as_a_restore(rig, tmp_path, meanwhile):
    agent = rig.agent()
    job = Job(rig)
    rig.server.process.send_signal(signal.SIGSTOP)
    shutil.copytree(tmp_path / "lab", tmp_path / "copy")
    rig.restart()
    job.finish_and_delete()
    if meanwhile != "nothing":  # The idle agent joins a wrong ledger, and is itself restarted.
        rig.restart(*(("--data-dir", tmp_path / "lba") if meanwhile == "another directory" else ("--policy", "pack")))
        Job(rig, "stray").finish_and_delete()
        agent.kill()
        rig.lab.serve(*agent.process.args[len(rig.lab.program) :])
    rig.restart("--data-dir", tmp_path / "copy")
    rig.server.await_event("the journal has gone back in time, and is taken as restored")
    wait_for(lambda: not rig.orbit("get", "nodes", code=None).returncode, "the next term")
    run_another(rig)
    job.held()
    assert job.starts == 1


def test_an_etcd_snapshot_that_is_put_back_counts_as_a_restore(lab, start_etcd, tmp_path):
    etcd = start_etcd(members=1)
    rig = Rig(lab, journal=etcd.flag)
    rig.agent()
    job = Job(rig)
    rig.server.stop()
    save = [program("etcdctl"), "--endpoints", etcd.addresses[0], "snapshot", "save", tmp_path / "snapshot"]
    subprocess.run(save, check=True, capture_output=True)
    for _ in range(2):  # Each takeover raises the epoch.
        rig.restart()
        rig.ready("job")
        rig.server.stop()
    rig.restart()
    job.finish_and_delete()
    rig.server.stop()
    etcd.put_back(tmp_path / "snapshot")
    rig.restart()
    rig.server.await_event("the journal has gone back in time, and is taken as restored")
    wait_for(lambda: not rig.orbit("get", "nodes", code=None).returncode, "the next term")
    run_another(rig)
    job.held()
    assert job.starts == 1


def test_uncordon_calls_a_drain_off(rig):
    rig.agent()
    job = Job(rig)
    draining = rig.start("drain", "n1", "--deadline", "20s")
    assert "waiting up to" in draining.stderr.readline()
    rig.orbit("uncordon", "n1")
    assert (draining.wait(60), "calls the drain off" in draining.stderr.read()) == (1, True)
    with pytest.raises(Refused, match="calls the drain off"):
        rig.client.drain("n1", evict_jobs=True, if_cordoned=True)
    assert (job.finish().execution.exit_code, job.starts) == (0, 1)
