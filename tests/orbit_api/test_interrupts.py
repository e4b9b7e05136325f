"""Ctrl-C may come at any line of a call. The client must still close, and its process must still end."""

import subprocess
import sys

INTERRUPTING = """
import contextlib, sys, orbit_api

def count_down(frame, event, _):
    global lines_left
    if frame.f_globals.get("__name__") != "grpc._channel":
        return None
    if event == "line" and (lines_left := lines_left - 1) == 0:
        raise KeyboardInterrupt
    return count_down

line = lines_left = 0
while not lines_left:
    line = lines_left = line + 1
    with orbit_api.ConstellationClient(sys.argv[1]) as client, contextlib.suppress(KeyboardInterrupt):
        sys.settrace(count_down)
        client.snapshot()
        sys.settrace(None)
print(line)
"""


def test_a_client_closes_wherever_its_call_was_interrupted(lab):
    lines = subprocess.check_output([sys.executable, "-c", INTERRUPTING, lab.constellation("a").address], timeout=120)
    assert int(lines) > 50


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
