import pytest

from tests.conftest import unavailable
from tests.release.install import RELEASE, in_history, released


@pytest.fixture(scope="session")
def release():
    if not in_history():
        unavailable(f"this checkout does not have the commit {RELEASE}")
    return released()


@pytest.fixture
def old(lab, release):
    """The same lab, with the release's servers and command."""
    return lab.running(release.orbit)
