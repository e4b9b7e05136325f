"""All that scripts saw of the release is still there. More may be added, and nothing taken away."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness.lab import ROOT, Lab
from tests.release.install import RELEASE
from tests.release.surface import Fleet, pinned, signatures

pytestmark = pytest.mark.xdist_group("pins")


def missing(kind, found):
    found = set(found)
    return [line for line in pinned(kind) if line not in found]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with closing(Lab(tmp_path_factory.mktemp("pins"))) as lab:
        yield Fleet(lab)


@pytest.mark.parametrize("kind", ["flags", "python"])
def test_signatures(kind):
    assert missing(kind, signatures(sys.executable, kind)) == []


@pytest.mark.parametrize("kind", ["flags", "python"])
def test_the_pinned_signatures_are_the_releases(release, kind):
    assert pinned(kind) == signatures(release.python, kind)


@pytest.mark.parametrize("kind", ["json_keys", "exit_codes", "metrics"])
@pytest.mark.slow
def test_output(fleet, kind):
    assert missing(kind, getattr(fleet, kind)()) == []


def test_the_wire_contract_has_only_grown(release):
    buf = Path(sys.executable).with_name("buf")
    result = subprocess.run(
        [buf, "breaking", "--against", f".git#ref={RELEASE},depth={2**31 - 1}"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_a_new_flag_of_a_released_command_reads_no_variable_that_the_release_reads_elsewhere():
    released, now = pinned("flags"), signatures(sys.executable, "flags")
    variables = {line.rpartition(" ")[2] for line in released if " $" in line}
    added = [line.rpartition(" ") for line in now if " $" in line and line not in released]
    assert [(command, name) for command, _, name in added if command in released and name in variables] == []
