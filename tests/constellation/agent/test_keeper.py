"""One keeper holds many runs, and nothing that befalls one of them may stay behind in it."""

import errno
import os
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import psutil
import pytest

from constellation.agent.host import Host
from constellation.agent.launcher import Launcher
from constellation.agent.run import Run
from constellation.agent.store import Store
from orbit_api import Payload, Probe, Restart
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_parts import orders_for
from tests.harness.lab import is_alive
from tests.harness.making import mission, work


def order_for(spec):
    (order,) = orders_for(work(spec.name, "true")).values()
    return replace(order, module=spec.modules[0])


def host_in(directory):
    return Host(user="", work_dir=str(directory), log_bytes=1 << 20)


@contextmanager
def launching(directory):
    host, runs, store = host_in(directory), [], Store(directory / "agent", "n")

    def launch(spec):
        folder = store.create(order_for(spec))
        runs.append(run := Run(folder, host))
        run.make_home()
        run.launch(launcher, 0)
        return folder

    with closing(store), closing(Launcher(host)) as launcher:
        yield launch
    wait_for(lambda: not any([run.folder.tell("stop") for run in runs]), "the runs to stop")  # noqa: C419


@pytest.fixture
def launch(tmp_path):
    with launching(tmp_path) as launch:
        yield launch


def keeper_of(folder):
    wait_for(folder.status.exists, "the keeper")
    return psutil.Process(int(folder.pid.read_text()))


def sleeper_under(keeper):
    return wait_for(lambda: next((each for each in keeper.children() if each.name() == "sleep"), None), "its Payload")


def test_runs_that_end_in_every_way_leave_no_process_and_no_open_file(launch):
    keeper = keeper_of(launch(work("stays", "sleep", "1000")))
    sleeper_under(keeper)
    before = keeper.num_fds(), keeper.children(recursive=True)
    hangs = Probe(command=("sleep", "1000"), period_s=0.05, timeout_s=0.05)
    for number in range(5):
        first = Payload(name="first", command=("sleep", "1000"), sidecar=bool(number % 2))
        stopped = launch(
            mission(f"stopped-{number}", None, init_payloads=(first,), payloads=(Payload(command=("true",)),))
        )
        stopped.tell("stop")
        ended = [
            launch(work(f"{name}-{number}", *command, payload=fields, restart=Restart.NEVER))
            for name, command, fields in (
                ("missing", ["no-such-program"], {}),
                ("daemon", ["sh", "-c", "(env -i setsid sleep 1000 &)"], {"stdin": True}),
                ("probed", ["sleep", "0.2"], {"readiness": hangs}),
                ("unmarked", ["bash", "-c", "ulimit -x 7; sleep 1000 & sleep 0.1; kill $!"], {}),
            )
        ]
        wait_for(lambda runs=(stopped, *ended): not any(each.tell() for each in runs), "them to end")
        assert [each.read_status().execution.exit_code for each in ended] == [127, 0, 0, 0]
    assert keeper.num_fds() <= before[0]  # It may have had a file open for a moment then.
    assert keeper.children(recursive=True) == before[1]


def test_a_run_that_cannot_be_kept_ends_alone(launch):
    keeper = keeper_of(stays := launch(work("stays", "sleep", "1000")))
    keeper.suspend()
    (broken := launch(work("broken", "true"))).path.joinpath("order").write_bytes(b"damaged")
    keeper.resume()
    wait_for(lambda: not broken.tell(), "it to be given up")
    assert ("DecodeError" in broken.keeper_errors.read_text(), stays.tell()) == (True, True)


@pytest.mark.parametrize("ending", ["stopped", "keeper killed"])
def test_a_run_with_the_same_id_under_another_agent_on_the_machine_is_left_alone(ending, launch, tmp_path):
    """As when a backup is restored beside the ledger that it was made of."""
    spec = work("twin", "sleep", "1000")
    stays = sleeper_under(keeper_of(launch(spec)))
    with launching(tmp_path / "rehearsal") as launch_twin:
        keeper = keeper_of(twin := launch_twin(spec))
        goes = sleeper_under(keeper)
        if ending == "stopped":
            twin.tell("stop")
        else:
            keeper.kill()
        wait_for(lambda: not twin.tell(), "the twin to lose its keeper")
        wait_for(Run(twin, host_in(tmp_path)).clear_orphans, "its processes to end")
    assert [is_alive(each.pid) for each in (stays, goes)] == [True, False]


def starter_of(keeper):
    return wait_for(lambda: next((each for each in keeper.children() if "-S" in each.cmdline()), None), "its starter")


@pytest.mark.parametrize("with_a_request_waiting", [False, True])
def test_a_job_starts_once_although_the_starter_is_killed(launch, tmp_path, with_a_request_waiting):
    keeper = keeper_of(launch(work("stays", "sleep", "1000")))
    stays, starter = sleeper_under(keeper), starter_of(keeper)
    starter.suspend() if with_a_request_waiting else starter.kill()
    job = launch(work("job", "sh", "-c", f"echo ran >>{tmp_path}/ran", restart=Restart.NEVER))
    if with_a_request_waiting:
        keeper_of(job)
        starter.kill()
    wait_for(lambda: not job.tell(), "the job to end")
    assert (job.read_status().state, (tmp_path / "ran").read_text()) == ("Succeeded", "ran\n")
    assert is_alive(stays.pid)


def test_a_request_that_outlives_its_keeper_starts_nothing(launch, tmp_path):
    keeper = keeper_of(launch(work("first", "sleep", "1000")))
    sleeper, starter = sleeper_under(keeper), starter_of(keeper)
    starter.suspend()
    wait_for(lambda: starter.status() == psutil.STATUS_STOPPED, "the starter to freeze")
    keeper_of(late := launch(work("late", "touch", str(tmp_path / "ran"))))
    keeper.kill()
    sleeper.kill()
    wait_for(lambda: not late.tell(), "the keeper to die")
    starter.resume()
    wait_for(lambda: not is_alive(starter.pid), "the starter to end")
    time.sleep(0.2)
    assert not (tmp_path / "ran").exists()


def test_a_process_gets_only_its_three_streams_and_no_ignored_signal(launch, tmp_path):
    script = f"grep -E 'SigIgn|SigBlk' /proc/self/status >{tmp_path}/signals; exec sleep 1000"
    sleeper = sleeper_under(keeper_of(launch(work("plain", "sh", "-c", script))))
    assert sleeper.num_fds() == 3
    glibcs_own = 0b11 << 31  # Signals 32 and 33. Its posix_spawn, which make uses, leaves them ignored.
    assert {int(each, 16) & ~glibcs_own for each in (tmp_path / "signals").read_text().split()[1::2]} == {0}


def test_a_run_is_settled_unless_the_constellation_has_had_its_end(launch):
    heard, unheard = (launch(work(name, "sleep", "0.1", restart=Restart.NEVER)) for name in ("heard", "unheard"))
    for mark in (heard.delivered, heard.unwanted, unheard.delivered):
        mark.touch()
    runs = launch(work("runs", "sleep", "1000"))
    wait_for(lambda: unheard.is_settled and runs.is_settled, "them to be synced")
    assert (heard.is_settled, heard.has_started) == (False, True)


def test_runs_are_still_marked_once_the_first_mark_has_all_the_names_that_a_file_can(tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EMLINK, "Too many links")

    with closing(Store(tmp_path, "n")) as store:
        folder, inode = store.create(order_for(work("job", "true"))), (tmp_path / "start-mark").stat().st_ino
        monkeypatch.setattr(os, "link", link)
        folder.mark_started()
    assert (folder.has_started, (tmp_path / "start-mark").stat().st_ino != inode) == (True, True)
