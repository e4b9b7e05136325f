"""A power cut may leave any part of a folder that was not synced. A job still starts at most once."""

import os
import shutil
import signal

import pytest

from orbit_api import Restart
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import is_alive
from tests.harness.making import work
from tests.harness.rig import lines_of

CUTS = {
    "whole": lambda _: None,
    "no-folder": shutil.rmtree,
    "no-order": lambda folder: (folder / "unsettled-order").unlink(),
    "short-order": lambda folder: os.truncate(folder / "unsettled-order", 60),
    "no-status": lambda folder: (folder / "status").unlink(),
    "empty-status": lambda folder: (folder / "status").write_bytes(b""),
    "zeros-in-status": lambda folder: (folder / "status").write_bytes(bytes(4096)),
    "no-fifo": lambda folder: (folder / "control").unlink(),
}


@pytest.mark.slow
def test_whatever_is_lost_a_job_is_not_started_again_and_a_service_is(rig, lab, tmp_path):
    agent = rig.agent("n1", "--cpu", 32)
    names = [f"{kind}-{cut}" for kind in ("job", "service") for cut in CUTS]
    for name in names:
        restart = Restart.NEVER if name.startswith("job") else Restart.ALWAYS
        rig.apply(work(name, "sh", "-c", f"echo $$ >>{tmp_path / name}; exec sleep 600", restart=restart))
    pids = [int(lines_of(tmp_path / name, 1)[0]) for name in names]
    runs = list(lab.live_runs())
    wait_for(lambda: all(each.is_settled for each in runs), "the runs to be synced")
    agent.kill()
    for pid in (*{int(each.pid.read_text()) for each in runs}, *pids):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)) and not any(each.tell() for each in runs), "all to be dead")
    for run in runs:
        cut = CUTS[run.read_order().capsule.mission.partition("-")[2]]
        (run.path / "order").unlink()  # As it was in its first second.
        cut(run.path)

    rig.agent("n1", "--cpu", 32)
    for cut in CUTS:
        assert rig.finished(f"job-{cut}").reason.startswith("Interrupted"), cut
        assert is_alive(int(lines_of(tmp_path / f"service-{cut}", 2)[1]))
    assert {len((tmp_path / f"job-{cut}").read_text().split()) for cut in CUTS} == {1}
