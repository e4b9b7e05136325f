import os
import tempfile
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from orbit_api.net.callers import Role
from orbit_api.net.tls import authority
from tests.harness.bucket import S3
from tests.harness.etcd import EtcdCluster
from tests.harness.kubernetes import Kube
from tests.harness.lab import ROOT, Lab, program, unavailable
from tests.harness.mixed_fleet import MixedFleet
from tests.harness.registry import Registry
from tests.harness.rig import Rig
from tests.release.install import RELEASE, in_history, released

QUICK_SEEDS = 4

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="for each journal, in the linearizability test")
    parser.addoption("--seeds", type=int, default=60, help="of the simulation")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs an outside program is slow, and so are a property's later seeds.

    Slow tests go first, so that none is left running alone at the end.
    """
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("seed", 0) >= QUICK_SEEDS:
            item.add_marker("slow")
        if {"start_etcd", "start_registry", "grpcurl", "browser"} & set(item.fixturenames):
            item.add_marker("slow")
        if group := next((each for each in ("mixed", "s3") if each in item.fixturenames), None):
            item.add_marker("slow")
            item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(scope="session")
def data():
    """Public traces and published answers, which are kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        unavailable("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def grpcurl():
    return program("grpcurl")


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user-state"))
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def rig(lab):
    return Rig(lab)


@pytest.fixture
def shared():
    """A folder that other accounts can reach."""
    if os.geteuid():
        unavailable("only root can run work as another user")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def start_etcd(tmp_path):
    clusters = []

    def start(*flags, members=3, certs=None, version="etcd"):
        clusters.append(EtcdCluster(program(version), tmp_path / f"etcd-{len(clusters)}", members, flags, certs))
        clusters[-1].await_quorum()
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def etcd(start_etcd):
    return start_etcd()


@pytest.fixture
def start_registry(tmp_path):
    for each in ("skopeo", "runc"):
        program(each)
    registries = []

    def start(**settings):
        folder = tmp_path / f"registry-{len(registries)}"
        registries.append(Registry(program("docker-registry"), program("busybox"), folder, **settings))
        return registries[-1]

    yield start
    for registry in registries:
        registry.close()


@pytest.fixture
def registry(start_registry):
    return start_registry()


DAY = timedelta(days=1)


@pytest.fixture
def issue(tmp_path):
    def issue(role, name, ca="ca", only_for="", lifetime=DAY, host="127.0.0.1"):
        if not (tmp_path / ca).exists():
            authority.make_authority(tmp_path / ca, only_for, DAY)
        folder = tmp_path / f"{ca}-{role}-{name}"
        authority.issue(tmp_path / ca, folder, Role(role), name, [host] * (role in authority.SERVERS), lifetime)
        return folder

    return issue


@pytest.fixture(scope="session")
def release():
    if not in_history():
        unavailable(f"this checkout does not have the commit {RELEASE}")
    return released()


@pytest.fixture
def old(lab, release):
    """The same lab, with the release's servers and command."""
    return lab.running(release.orbit)


@pytest.fixture
def kube(start_etcd, lab):
    return Kube(lab, start_etcd(members=1))


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    with ExitStack() as stack:
        yield MixedFleet(stack, tmp_path_factory.mktemp("mixed"))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with closing(S3(tmp_path_factory.mktemp("s3") / "weed")) as server:
        yield server
