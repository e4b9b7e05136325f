"""Machines that are network namespaces, each with a host name of its own."""

import os
import subprocess

from orbit_cli.demo.processes import wait_for
from tests.harness.lab import program, unavailable

HEAD = "10.77.0.1"


class Namespace:
    """`enter` goes in front of a command that is to run there."""

    def __init__(self, lab, name):
        program("ip")
        if os.geteuid():
            unavailable("network namespaces need root")
        holder = lab.adopt(subprocess.Popen(["unshare", "--net", "--uts", "sleep", "600"]))
        wait_for(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"), "its namespace")  # noqa: PTH115
        self.name, self.pid, self.enter = name, holder.pid, ["nsenter", f"--target={holder.pid}", "--net", "--uts"]
        self.shell(f"hostname {name} && ip link set lo up")

    def shell(self, script):
        subprocess.run([*self.enter, "sh", "-c", script], check=True)


def connect(head, *others):
    """The head has the address HEAD, and the others those that follow it."""
    head.shell(f"ip link add room type bridge && ip address add {HEAD}/24 dev room && ip link set room up")
    for number, other in enumerate(others, start=2):
        head.shell(f"ip link add to{number} type veth peer name eth0 netns {other.pid}")
        head.shell(f"ip link set to{number} master room up")
        other.shell(f"ip address add 10.77.0.{number}/24 dev eth0 && ip link set eth0 up")
