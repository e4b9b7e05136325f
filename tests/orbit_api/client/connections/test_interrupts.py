"""A client closes, and lets its process end, even at an awkward time."""

import subprocess
import sys


def test_a_client_closes_after_ctrl_c_has_left_a_call_that_no_thread_will_finish(lab):
    program = """
import sys, orbit_api
def interrupt(frame, event, _):
    if frame.f_code.co_name == "_run_channel_spin_thread":
        raise KeyboardInterrupt
with orbit_api.ConstellationClient(sys.argv[1]) as client:
    try:
        sys.setprofile(interrupt)
        client.snapshot()
    except KeyboardInterrupt:
        print("interrupted")
"""
    command = [sys.executable, "-c", program, lab.constellation("a").address]
    assert subprocess.check_output(command, timeout=30) == b"interrupted\n"


def test_a_client_closes_as_the_interpreter_exits(lab):
    program = """
import atexit, sys, orbit_api
def held():
    with orbit_api.FleetClient(sys.argv[1]):
        yield
next(left_open := held())
atexit.register(orbit_api.FleetClient(sys.argv[1]).close)
"""
    done = subprocess.run([sys.executable, "-c", program, lab.plane().address], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
