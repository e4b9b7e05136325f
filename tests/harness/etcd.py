"""A real etcd cluster on loopback."""

import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

from constellation.journal.errors import JournalSilent
from constellation.journal.etcd.client import Etcd
from orbit_cli.demo.processes import wait_for


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


class EtcdCluster:
    def __init__(self, program, directory, members, flags, certs):
        directory.mkdir()
        ports = free_addresses(2 * members)
        self.addresses, peers = ports[:members], [f"http://{each}" for each in ports[members:]]
        self.client = Etcd(self.addresses, certs)
        self.flag = ("--etcd", ",".join(self.addresses))
        self._directory = directory
        if certs:
            files = {"cert-file": "tls.crt", "key-file": "tls.key", "trusted-ca-file": "ca.crt"}
            flags = (*flags, "--client-cert-auth", *(f"--{flag}={certs / name}" for flag, name in files.items()))
        urls = [f"{'https' if certs else 'http'}://{each}" for each in self.addresses]
        everyone = ",".join(f"m{number}={peer}" for number, peer in enumerate(peers))
        self._commands = [
            [
                *(program, f"--name=m{number}", f"--data-dir={directory}/m{number}", f"--initial-cluster={everyone}"),
                *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
                *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", *flags),
            ]
            for number, (url, peer) in enumerate(zip(urls, peers, strict=True))
        ]
        self.processes = {}
        for number in range(members):
            self.start(number)

    def start(self, number):
        with (self._directory / f"m{number}.log").open("a") as log:
            self.processes[number] = subprocess.Popen(self._commands[number], stdout=log, stderr=log)

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number].wait()

    def put_back(self, snapshot):
        """Its one member's data is replaced as etcd's disaster recovery does it."""
        self.kill(0)
        shutil.rmtree(self._directory / "m0")
        naming = ("--name", "--data-dir", "--initial-")
        flags = [each for each in self._commands[0] if each.startswith(naming)]
        subprocess.run(["etcdctl", "snapshot", "restore", snapshot, *flags], check=True, capture_output=True)
        self.start(0)
        self.await_quorum()

    def await_quorum(self):
        def answers():
            with suppress(JournalSilent):
                return self.client.call("kv/range", key="AA==")

        wait_for(answers, "etcd", 60)

    def close(self):
        for number in self.processes:
            self.kill(number)
