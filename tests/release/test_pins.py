"""All that the release's user docs show is still there."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness.lab import ROOT, Lab
from tests.release.documented import is_documented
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


@pytest.mark.parametrize("kind", ["flags", "python", "rpcs"])
def test_signatures(kind):
    assert missing(kind, signatures(sys.executable, kind)) == []


@pytest.mark.parametrize("kind", ["flags", "python", "rpcs"])
def test_the_pinned_signatures_are_the_releases(release, kind):
    assert pinned(kind) == [each for each in signatures(release.python, kind) if is_documented(kind, each)]


@pytest.mark.parametrize("kind", ["json_keys", "exit_codes", "metrics"])
@pytest.mark.slow
def test_output(fleet, kind):
    assert missing(kind, getattr(fleet, kind)()) == []


def test_fields_keep_their_names_and_numbers(release):
    buf = Path(sys.executable).with_name("buf")
    result = subprocess.run(
        [buf, "breaking", "--against", f".git#ref={RELEASE},depth={2**31 - 1}"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
