"""The same shell lines against a real Slurm and against Orbit. `same.sh` has them."""

import difflib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.harness.front_end import FrontEnd
from tests.harness.lab import Lab
from tests.harness.slurm import Slurm

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("same-as-slurm")]
HELPERS, *_PARTS = re.split(r"^## (.*)\n", Path(__file__).with_name("same.sh").read_text(), flags=re.MULTILINE)
CASES = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
FIRST_ID = 70_000  # Ids are then easy to tell from other numbers, and equally wide.


@pytest.fixture(scope="module")
def slurm():
    slurm = Slurm()
    try:
        slurm.configure(FirstJobId=FIRST_ID, EnforcePartLimits="ALL")
        yield slurm
    finally:
        slurm.close()


@pytest.fixture(scope="module")
def orbit(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("same"))
    try:
        front = FrontEnd(lab, name="peer", ORBIT_TEAM="lab")
        front.sh(f"scancel $(sbatch --parsable --hold --array=0-{FIRST_ID} --wrap true)")
        yield front
    finally:
        lab.close()


def printed(script, folder, user, variables, become=()):
    folder.mkdir()
    os.chown(folder, user.pw_uid, user.pw_gid)
    done = subprocess.run(
        [*become, "bash", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
        env=variables,
        timeout=280,
    )
    text = re.sub(r"(?<![1-9])7[0-9]{4}(?![0-9])", "JOBID", done.stdout.replace(str(folder), "FOLDER"))
    text = text.replace(f"by {user.pw_uid}", "by UID").replace(user.pw_name.rjust(8), "    USER")
    text = re.sub("srun: (Job JOBID step creation|Step created for job).*\n", "", text)  # That depends on timing.
    return text.replace(user.pw_name, "USER").splitlines()


@pytest.mark.parametrize("case", CASES)
def test_orbit_prints_what_slurm_does(case, slurm, orbit):
    script, folder = HELPERS + CASES[case], f"case-{list(CASES).index(case)}"
    with ThreadPoolExecutor() as pool:
        real = pool.submit(printed, script, slurm.home / folder, slurm.user, os.environ | slurm.variables, slurm.become)
        own = printed(script, orbit.folder / folder, orbit.user, orbit.variables)
    differences = "\n".join(difflib.unified_diff(real.result(), own, "Slurm", "Orbit", n=1, lineterm=""))
    assert own == real.result(), differences
    assert own
    assert not [each for each in own if "gave up on" in each]
