"""Ctrl-C at the worst moments: as a lock is taken or given up, in a finaliser, or in a write that blocks."""

import os
import select
import subprocess
import sys
from io import FileIO

import pytest

from orbit_api import Reason
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.lab import is_alive
from tests.harness.making import work

# Once the command has printed something, the signal comes as the named function next returns in the main thread.
INTERRUPTED_ORBIT = """
import signal, sys
from orbit_cli.main import main

moments = ["Printer.print", sys.argv.pop(1)]

def watch(frame, event, _):
    if event == "return" and frame.f_code.co_qualname == moments[0] and moments.pop(0) and not moments:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(watch)
main()
"""
MOMENTS = ("Condition.__enter__", "Condition._release_save", "_AcquireFutures.__enter__")
SLEEPER = ("sh", "-c", "echo $$; exec sleep 600")


def interrupted(rig, moment, verb, *arguments):
    """Returns the process id that it printed."""
    command = [sys.executable, "-c", INTERRUPTED_ORBIT, moment, verb, *rig.at, *arguments]
    done = subprocess.run(command, env=rig.lab.environment, capture_output=True, text=True, timeout=30)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False), done.stderr
    return int(done.stdout)


@pytest.mark.slow
def test_a_run_is_cancelled_whenever_ctrl_c_comes(rig):
    rig.agent()
    for moment in (*MOMENTS, "_Rendezvous.__del__"):
        pid = interrupted(rig, moment, "run", "--name", "x", *SLEEPER)
        assert rig.finished("x").reason_code is Reason.CANCELLED
        wait_for(lambda pid=pid: not is_alive(pid), "the command to stop")


@pytest.mark.slow
def test_a_session_and_a_log_end_whenever_ctrl_c_comes(rig):
    rig.agent()
    rig.apply(work("x", *SLEEPER))
    rig.ready("x")
    for moment in MOMENTS:
        in_session = interrupted(rig, moment, "exec", "x", "--", *SLEEPER)
        wait_for(lambda pid=in_session: not is_alive(pid), "the session to stop")
        assert is_alive(interrupted(rig, moment, "logs", "x", "--follow"))


def test_sigterm_cancels_a_run_whose_output_no_one_reads(rig):
    rig.agent()
    command, (read, write) = [*ORBIT, "run", *rig.at, "--name", "x", "yes"], os.pipe()
    with FileIO(read), FileIO(write, "w") as pipe:
        run = rig.lab.adopt(subprocess.Popen(command, env=rig.lab.environment, stdout=pipe))
        wait_for(lambda: not select.select([], [pipe], [], 0)[1], "the pipe to fill")
        assert rig.capsules("x")
        run.terminate()
        assert rig.finished("x").reason_code is Reason.CANCELLED


def test_a_cancelled_array_still_prints_its_unfinished_lines(rig):
    rig.agent()
    run = rig.start("run", "--name", "x", "--array", "0-1", "sh", "-c", "printf 'whole\\nhalf'; exec sleep 600")
    assert sorted(run.stdout.readline() for _ in range(2)) == ["[task 0] whole\n", "[task 1] whole\n"]
    run.terminate()
    assert sorted(run.stdout) == ["[task 0] half\n", "[task 1] half\n"]
    assert (run.wait(60), rig.finished("x").reason_code) == (143, Reason.CANCELLED)
