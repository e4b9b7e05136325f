import copy
import getpass
import itertools
import json
import os
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings

from constellation.agent.folder import RunFolder
from orbit_api import ConstellationClient, FleetClient
from orbit_api.transport.callers import Role
from orbit_api.transport.tls import authority
from orbit_cli.demo.processes import ORBIT, Server, clean_environment, wait_for
from tests.etcd import EtcdCluster
from tests.registry import Registry
from tests.release.install import RELEASE, in_history, released
from tests.rig import Rig

ROOT = Path(__file__).parents[1]
QUICK_SEEDS = 4

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="for each journal, in the linearizability test")
    parser.addoption("--seeds", type=int, default=200, help="of the simulation")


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
        if "mixed" in item.fixturenames:
            item.add_marker("slow")
            item.add_marker(pytest.mark.xdist_group("mixed"))
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def data():
    """Public traces and published answers, which are kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        unavailable("../shared/data is absent")
    return folder


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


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


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Lab:
    """Real servers and the real command, with a state directory of their own."""

    def __init__(self, directory):
        self.directory = directory
        self.environment = clean_environment() | {
            "ORBIT_STATE_DIR": str(directory / "state"),
            "XDG_CONFIG_HOME": str(directory / "config"),
        }
        self.program = self.command = ORBIT  # For servers, and for clients.
        self.working_dir = ROOT
        self._numbers = itertools.count()
        self._servers = []
        self._clients = []
        self._processes = []

    def running(self, orbit):
        """A handle on this lab that runs another Orbit. Closing the lab stops what either has started."""
        other = copy.copy(self)
        other.program = other.command = orbit
        return other

    def serve(self, *arguments):
        log = self.directory / f"server-{next(self._numbers)}.log"
        self._servers.append(Server(list(map(str, arguments)), log, self.program))
        return self._servers[-1]

    def plane(self, *flags, listen="127.0.0.1:0"):
        return self.serve("fleet", "serve", "--listen", listen, *flags)

    def constellation(self, name, *flags, nodes=2, cpu=8, listen="127.0.0.1:0", every="200ms"):
        if nodes:
            table = self.directory / f"{name}-nodes.csv"
            rows = "".join(f"{name}-n{number},{cpu * 1000},65536,1000\n" for number in range(nodes))
            table.write_text(f"name,cpu_milli,memory_mib,pods\n{rows}")
            flags = (*flags, "--nodes", table)
        return self.serve("constellation", "serve", "--name", name, "--listen", listen, "--report-every", every, *flags)

    def agent(self, name, constellation, *flags):
        """Payloads run as this user unless the flags say otherwise, so that they can reach the test's files."""
        usual = ("--user", getpass.getuser(), "--cpu", 8, "--work-dir", self.directory)
        where = ("--constellation", constellation.address, "--data-dir", self.directory / "agents" / name)
        agent = self.serve("node", "run", "--name", name, *where, *usual, *flags)
        agent.await_event("joined")
        return agent

    def adopt(self, process):
        self._processes.append(process)
        return process

    def client(self, *servers, **settings):
        self._clients.append(ConstellationClient(*(server.address for server in servers), **settings))
        return self._clients[-1]

    def fleet(self, *planes):
        self._clients.append(FleetClient(*(plane.address for plane in planes), timeout_s=5))
        return self._clients[-1]

    def orbit(self, *arguments, code=0, stdin=None, **variables):
        result = subprocess.run(
            [*self.command, *map(str, arguments)],
            input=stdin or "",
            capture_output=True,
            text=True,
            env=self.environment | variables,
            cwd=self.working_dir,
            timeout=120,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert code in (None, result.returncode), result.stdout + result.stderr
        return result

    def json(self, *arguments, **settings):
        return json.loads(self.orbit(*arguments, "-o", "json", **settings).stdout)

    def close(self):
        for client in self._clients:
            client.close()
        for process in self._processes:
            with process:
                process.kill()
        for server in self._servers:
            server.kill()
        keepers = [int(run.pid.read_text()) for run in self.live_runs() if run.pid.exists()]
        shutil.rmtree(self.directory / "agents", ignore_errors=True)  # A keeper ends when its folder goes.
        wait_for(lambda: not any(map(is_alive, keepers)), "the keepers to end")

    def live_runs(self, node="*"):
        return [run for run in map(RunFolder, self.directory.glob(f"agents/{node}/runs/*")) if run.tell()]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def rig(lab):
    return Rig(lab)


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
