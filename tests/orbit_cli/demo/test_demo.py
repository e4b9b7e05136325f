import itertools
import os
import shlex
import signal
import subprocess
import sys
import zipfile

import pytest

from orbit_cli.demo.processes import ORBIT
from tests.harness.lab import ROOT


def assert_cleaned_up(demo, scratch):
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
    assert not list(scratch.iterdir())


@pytest.fixture
def start(lab, tmp_path):
    scratch, demos = tmp_path / "scratch", []
    scratch.mkdir()

    def start(*command, **variables):
        environment = lab.environment | {"TMPDIR": str(scratch)} | variables
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        demos.append(subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True, **streams))
        return demos[-1], scratch

    yield start
    for demo in demos:
        if demo.poll() is None:
            os.killpg(demo.pid, signal.SIGKILL)
        demo.wait()
        demo.stdout.close()


@pytest.mark.slow
def test_the_demo_runs_from_a_built_wheel_and_cleans_up(start, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    demo, scratch = start(*ORBIT, "demo", PYTHONPATH=str(site), ORBIT_TEAM="the-users-own")
    output, _ = demo.communicate(timeout=120)
    assert (demo.returncode, output.count("Checked:")) == (0, 3), output
    assert output.index("sweep stays in eu-2") < output.index("sweep moved: eu-2 -> us-1")
    assert "says 42" in output
    where, _ = start(sys.executable, "-c", "import orbit_cli; print(orbit_cli.__file__)", PYTHONPATH=str(site))
    assert where.communicate()[0].startswith(str(site))
    assert_cleaned_up(demo, scratch)


def test_keep_prints_grpcurl_lines_that_work_and_ctrl_c_cleans_up(start, grpcurl):
    demo, scratch = start(*ORBIT, "demo", "--keep")
    lines = list(itertools.takewhile(lambda line: not line.startswith("orbit "), demo.stdout))
    pasted = [shlex.split(line) for line in lines if line.startswith("grpcurl ")]
    assert len(pasted) == 5
    for command in pasted:
        assert len(subprocess.check_output(command, timeout=60)) > 20
    os.killpg(demo.pid, signal.SIGINT)
    assert "Traceback" not in demo.communicate(timeout=60)[0]
    assert_cleaned_up(demo, scratch)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_it_half_way_cleans_up(start, number):
    demo, scratch = start(*ORBIT, "demo")
    assert any(line.startswith("2.") for line in demo.stdout)
    demo.send_signal(number)
    assert "Traceback" not in demo.communicate(timeout=60)[0]
    assert_cleaned_up(demo, scratch)
