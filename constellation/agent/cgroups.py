"""Limits and counters in a delegated cgroup v2 subtree. Every path here lies under its root.

ROOT/agent                   the agent and its keepers, if the agent was started in ROOT
ROOT/capsule-RUN             the capsule's requests and limits
ROOT/capsule-RUN/payload-N   one Payload's, and its processes
"""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orbit_api.model.agents import Order
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.envelope import filled
from orbit_api.rules.resources import CPU, MEMORY

_PERIOD_US = 100_000
_LEAST_QUOTA_US = 1000
_CONTROLLERS = ("cpu", "memory")


class Counters(NamedTuple):
    cpu_s: float
    memory_bytes: int
    throttled_s: float = 0.0


def cpu_weight(request_milli: int) -> int:
    """Converts a CPU request to a cgroup weight as container runtimes do: one core is the default weight of 100."""
    level = math.log2(min(max(request_milli * 1024 // 1000, 2), 262_144))
    return min(math.ceil(round(10 ** ((level * level + 125 * level) / 612 - 7 / 34), 6)), 10_000)


def cpu_max(limit_milli: int) -> str:
    return f"{max(limit_milli * _PERIOD_US // 1000, _LEAST_QUOTA_US) if limit_milli else 'max'} {_PERIOD_US}"


def take_root(root: Path) -> None:
    """Prepares the cgroup subtree for capsules. Raises InvalidInput if the subtree cannot be used."""
    try:
        if not (root / "cgroup.controllers").exists():
            raise InvalidInput(f"{root} is not a cgroup v2 folder", "--cgroup-root")
        if missing := [each for each in _CONTROLLERS if each not in (root / "cgroup.controllers").read_text().split()]:
            raise InvalidInput(f"{root} was not delegated the {missing[0]} controller", "--cgroup-root")
        # A cgroup that enables controllers for its children cannot contain processes itself.
        if (root / "cgroup.procs").exists() and str(os.getpid()) in (root / "cgroup.procs").read_text().split():
            (root / "agent").mkdir(exist_ok=True)
            join(root / "agent")
        _hand_down(root)
    except OSError as error:
        advice = "it must be writable, and hold no other process"
        raise InvalidInput(f"cannot use {root}: {error.strerror}; {advice}", "--cgroup-root") from None


def join(cgroup: Path) -> None:
    (cgroup / "cgroup.procs").write_text(str(os.getpid()))


class CapsuleCgroup:
    def __init__(self, root: Path, order: Order) -> None:
        self._order = order
        self.path = root / f"capsule-{order.run_id}"

    def of_payload(self, position: int) -> Path:
        return self.path / f"payload-{position}"

    def create(self) -> None:
        """Creates the cgroups. Safe to repeat, because systemd removes a unit's empty cgroups when the unit stops."""
        order = self._order
        _hand_down(self.path.parent)
        _configure(self.path, order.capsule.requests.get(CPU, 0), order.whole_limit(CPU), order.whole_limit(MEMORY))
        _hand_down(self.path)
        for position, payload in enumerate(order.module.all_payloads):
            cgroup, request = self.of_payload(position), filled(payload.requests, payload.limits).get(CPU, 0)
            _configure(cgroup, request, payload.limits.get(CPU, 0), payload.limits.get(MEMORY, 0))
            (cgroup / "memory.oom.group").write_text("1")

    def counters(self) -> Counters | None:
        """Reads the capsule's usage. Memory is the working set, as in Kubernetes: inactive file cache is excluded."""
        try:
            charged = int((self.path / "memory.current").read_text())
            idle = _keyed(self.path / "memory.stat").get("inactive_file", 0)
            cpu = _keyed(self.path / "cpu.stat")
            # Throttling is counted only in the cgroup whose limit caused it.
            parts = [cpu, *map(_keyed, self.path.glob("payload-*/cpu.stat"))]
        except OSError:
            return None
        throttled_us = max(part.get("throttled_usec", 0) for part in parts)
        return Counters(cpu.get("usage_usec", 0) / 1e6, max(charged - idle, 0), throttled_us / 1e6)

    def oom_kills(self, position: int) -> int:
        try:
            return _keyed(self.of_payload(position) / "memory.events").get("oom_kill", 0)
        except OSError:
            return 0

    def members(self, position: int) -> list[int]:
        try:
            lists = self.of_payload(position).glob("**/cgroup.procs")
            return [int(pid) for each in lists for pid in each.read_text().split()]
        except OSError:
            return []

    def kill(self) -> None:
        if (self.path / "cgroup.kill").exists():  # Since Linux 5.14.
            (self.path / "cgroup.kill").write_text("1")

    def remove(self) -> None:
        for cgroup in (*self.path.glob("payload-*/*/"), *self.path.glob("payload-*"), self.path):
            with suppress(OSError):
                cgroup.rmdir()


def _configure(cgroup: Path, cpu_request_milli: int, cpu_limit_milli: int, memory_limit_bytes: int) -> None:
    cgroup.mkdir(exist_ok=True)
    (cgroup / "cpu.weight").write_text(str(cpu_weight(cpu_request_milli)))
    (cgroup / "cpu.max").write_text(cpu_max(cpu_limit_milli))
    (cgroup / "memory.max").write_text(str(memory_limit_bytes or "max"))
    # Otherwise a process at the limit would swap instead of being killed.
    if memory_limit_bytes and (cgroup / "memory.swap.max").exists():
        (cgroup / "memory.swap.max").write_text("0")


def _hand_down(cgroup: Path) -> None:
    (cgroup / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in _CONTROLLERS))


def _keyed(path: Path) -> dict[str, int]:
    return {key: int(value) for key, value in map(str.split, path.read_text().splitlines())}
