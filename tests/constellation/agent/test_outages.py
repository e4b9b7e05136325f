"""Work outlives its agent and its Constellation."""

import os
import signal

import pytest

from orbit_api import CapsuleState, Kind, Probe, Ref, Restart
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import is_alive
from tests.harness.making import question, work
from tests.harness.rig import Rig, lines_of

pytestmark = pytest.mark.slow


def noting(name, path, then="exec sleep 600", **fields):
    return work(name, "sh", "-c", f"echo $$ >>{path}; {then}", **fields)


def until_exists(path):
    return f"until [ -e {path} ]; do sleep 0.05; done"


def test_killing_the_agent_and_the_constellation_restarts_no_payload(rig, tmp_path):
    agent = rig.agent()
    service, job, done, go = (tmp_path / name for name in ("service", "job", "done", "go"))
    rig.apply(
        noting("service", service),
        noting("job", job, f"{until_exists(go)}; echo unheard; exit 5", restart=Restart.NEVER),
        noting("done", done, "echo kept", restart=Restart.NEVER),
    )
    rig.ready("service"), rig.ready("job"), rig.finished("done")
    agent.kill()
    agent = rig.agent()
    rig.server.kill()
    rig.restart()
    assert rig.ready("service").execution.restarts == 0

    agent.kill()
    rig.server.kill()
    go.touch()
    wait_for(lambda: not is_alive(int(job.read_text())), "the job to end unwatched")
    rig.restart()
    rig.agent()
    assert rig.finished("job").execution.exit_code == 5
    assert [rig.orbit("logs", name).stdout for name in ("job", "done")] == ["unheard\n", "kept\n"]
    assert [len(each.read_text().split()) for each in (service, job, done)] == [1, 1, 1]
    assert is_alive(int(service.read_text()))


def test_a_service_restarts_with_the_constellation_and_the_agent_down(rig, tmp_path):
    agent, pids = rig.agent(), tmp_path / "pids"
    rig.apply(noting("service", pids))
    (first,) = lines_of(pids, 1)
    rig.server.kill()
    agent.kill()
    os.kill(int(first), signal.SIGKILL)
    assert is_alive(int(lines_of(pids, 2)[1]))


def test_after_a_keeper_is_killed_a_service_has_one_copy_and_a_job_does_not_run_again(rig, lab, tmp_path):
    rig.agent()
    service, job = tmp_path / "service", tmp_path / "job"
    rig.apply(noting("service", service, "exec env -i sleep 600"), noting("job", job, restart=Restart.NEVER))
    old = [int(lines_of(each, 1)[0]) for each in (service, job)]
    for keeper in {int(run.pid.read_text()) for run in lab.live_runs()}:
        os.kill(keeper, signal.SIGKILL)
    assert rig.finished("job").reason.startswith("Interrupted")
    assert is_alive(int(lines_of(service, 2)[1]))
    assert not any(map(is_alive, old))
    assert len(job.read_text().split()) == 1


def test_sigterm_leaves_work_running_unless_told_and_then_a_job_is_not_run_again(rig, tmp_path):
    agent, job = rig.agent(), tmp_path / "job"
    rig.apply(noting("job", job, restart=Restart.NEVER))
    pid = int(lines_of(job, 1)[0])
    for survives in (True, False):
        agent.process.terminate()
        assert (agent.process.wait(30), is_alive(pid)) == (0, survives)
        agent = rig.agent("n1", "--stop-on-exit")
    assert rig.finished("job").state is CapsuleState.FAILED
    assert len(job.read_text().split()) == 1


def test_a_lost_nodes_work_moves_and_it_stops_its_copy_when_it_returns(lab, tmp_path):
    rig, pids = Rig(lab, "--lost-after", "3s"), tmp_path / "pids"
    first = rig.agent("n1")
    rig.apply(noting("service", pids))
    rig.ready("service")
    rig.agent("n2")
    first.process.send_signal(signal.SIGSTOP)
    old, new = map(int, lines_of(pids, 2))
    assert (rig.ready("service").node, is_alive(old)) == ("n2", True)
    first.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not is_alive(old), "the old copy to stop")
    assert is_alive(new)


def test_a_constellation_with_no_disk_comes_back_empty_and_a_job_of_the_same_name_really_runs(lab, tmp_path):
    server, pids = lab.constellation("c", "--collect-every", "300ms", nodes=0), tmp_path / "pids"
    lab.agent("n1", server)
    for count in (1, 2):
        client = lab.client(server)
        wait_for(lambda client=client: client.snapshot(Kind.NODE).nodes, "the node")
        client.apply([noting("job", pids, restart=Restart.NEVER)])
        lines_of(pids, count)
        server.kill()
        server = lab.constellation("c", "--collect-every", "300ms", nodes=0, listen=server.address)
    wait_for(lambda: not any(is_alive(int(pid)) for pid in lines_of(pids, 2)), "forgotten work to stop")


def test_another_constellation_at_the_same_address_cannot_stop_the_work(rig, lab, tmp_path):
    rig.agent()
    rig.apply(noting("service", pids := tmp_path / "pids"))
    rig.ready("service")
    rig.server.kill()
    stranger = lab.constellation("stranger", nodes=0, listen=rig.server.address)
    lab.agent("n2", stranger)
    assert lab.orbit("run", *rig.at, "sleep", "2").returncode == 0
    assert [each.name for each in lab.client(stranger).snapshot(Kind.NODE).nodes] == ["n2"]
    assert is_alive(int(pids.read_text()))


def test_a_change_waits_for_readiness_before_it_replaces_the_next(rig, tmp_path):
    rig.agent()
    old, new, healthy = tmp_path / "old", tmp_path / "new", tmp_path / "healthy"
    rig.apply(noting("web", old, replicas=3))
    rig.ready("web")
    probe = Probe(command=("test", "-e", str(healthy)), period_s=0.1)
    rig.apply(noting("web", new, replicas=3, payload={"readiness": probe}))
    lines_of(new, 1)
    assert "0 of 1 new capsules are ready, 2 old remain" in rig.orbit("describe", "web").stdout
    assert sum(is_alive(int(pid)) for pid in lines_of(old, 3)) == 2
    healthy.touch()
    assert len(lines_of(new, 3)) == 3
    assert not any(is_alive(int(pid)) for pid in lines_of(old, 3))


def test_drain_moves_services_and_waits_for_jobs_until_its_deadline(rig, tmp_path):
    rig.agent("n1")
    go, slow = tmp_path / "go", tmp_path / "slow"
    job = {"restart": Restart.NEVER}
    rig.apply(
        work("web", "sleep", "600"), work("quick", "sh", "-c", until_exists(go), **job), noting("slow", slow, **job)
    )
    rig.ready("quick"), rig.ready("slow")
    rig.agent("n2")
    drain = rig.start("drain", "n1", "--deadline", "6s")
    assert "waiting up to 6s for 2 jobs" in drain.stderr.readline()
    go.touch()
    assert rig.until("web", lambda each: each.node == "n2").state is not CapsuleState.FAILED
    assert "1 job stopped" in drain.communicate(timeout=60)[1]
    assert (rig.finished("quick").node, rig.ready("slow").node, len(lines_of(slow, 2))) == ("n1", "n2", 2)


def test_deleting_a_node_stops_its_work_and_its_agent(rig, tmp_path):
    agent, pids = rig.agent(), tmp_path / "pids"
    rig.apply(noting("service", pids))
    lines_of(pids, 1)
    rig.client.delete(Ref(Kind.NODE, "n1"))
    assert (agent.process.wait(30), is_alive(int(pids.read_text()))) == (0, False)
    assert (rig.client.snapshot(Kind.NODE).nodes, rig.capsules("service")[0].pending) == ((), True)


def test_a_second_agent_cannot_take_a_live_nodes_name(rig, lab, tmp_path):
    rig.agent()
    second = lab.orbit("node", "run", *rig.at, "--name", "n1", "--data-dir", tmp_path / "second", code=1)
    assert "another agent is running node n1" in second.stderr


def test_a_finished_job_and_its_log_go_after_their_period(lab, tmp_path):
    rig = Rig(lab, "--keep-finished", "2s")
    rig.agent()
    rig.apply(work("job", "true", restart=Restart.NEVER))
    execution = rig.finished("job").execution
    assert execution.started_at < execution.finished_at
    wait_for(lambda: not rig.capsules("job") and not list(tmp_path.glob("agents/n1/*/*")), "both to go")


def test_hints_leave_out_a_silent_node_and_pass_over_a_constellation_that_is_down(lab):
    plane = lab.plane("--stale-after", "3s")
    rig, fleet = Rig(lab, "--fleet", plane.address), lab.fleet(plane)
    big, _ = rig.agent("big"), rig.agent("small", "--cpu", "2")
    wait_for(lambda: fleet.hint(question(4)).hint, "a hint")
    big.kill()
    wait_for(lambda: not fleet.hint(question(4)).hint and fleet.hint(question(2)).hint, "its room to be left out")
    rig.server.kill()
    assert wait_for(lambda: fleet.hint(question(2)).rejections, "it to be passed over")[0].reason == "unreachable"


def test_an_agent_warns_of_a_limit_that_leaves_too_few_marks_to_tell_capsules_apart(rig, lab):
    def warns(agent):
        return any("ulimit -x" in each["event"] for each in agent.events())

    assert not warns(rig.agent("usual"))
    lab.program = ["prlimit", "--locks=1024", *lab.program]
    assert warns(rig.agent("limited"))
