"""Real servers and the real command, in a folder of their own."""

import copy
import getpass
import itertools
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from constellation.agent.folder import RunFolder
from orbit_api import ConstellationClient, FleetClient
from orbit_cli.demo.processes import ORBIT, Server, clean_environment, wait_for

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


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
        self.working_dir, self.is_release = ROOT, False
        self._numbers = itertools.count()
        self._servers = []
        self._clients = []
        self._processes = []

    def running(self, orbit):
        """A handle on this lab that runs another Orbit. Closing the lab stops what either has started."""
        other = copy.copy(self)
        other.program = other.command = orbit
        other.is_release = True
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
        if not self.is_release and not {"--data-dir", "--etcd", "--no-journal"} & set(flags):
            flags = (*flags, "--no-journal")
        return self.serve("constellation", "serve", "--name", name, "--listen", listen, "--report-every", every, *flags)

    def agent(self, name, constellation, *flags):
        """Payloads run as this user unless the flags say otherwise, so that they can reach the test's files."""
        usual = ("--user", getpass.getuser(), "--cpu", 8, "--work-dir", self.directory)
        where = ("--constellation", constellation.address, "--data-dir", self.directory / "agents" / name)
        agent = self.serve("node", "run", "--name", name, *where, *usual, *flags)
        agent.await_event("joined")
        return agent

    def kill_for_good(self, server):
        """Its port stays taken, or another test's server of the same name could get it and answer in its place."""
        host, _, port = server.address.rpartition(":")
        server.kill()
        self._clients.append(holder := socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, int(port)))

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
