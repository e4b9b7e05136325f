"""Empties a node: jobs may finish and services move within their budgets, until a deadline."""

import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.submit.dialer import Tell
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind, Ref
from orbit_api.model.records import Capsule, CapsuleState, Progress, Snapshot
from orbit_api.primitives.errors import OrbitError
from orbit_api.rules.quantity import describe_duration

_LOOK_EVERY_S = 0.25
_EXPLAIN_EVERY_S = 1.0


class Drained(NamedTuple):
    """How many capsules left the node, how many are pinned to it, and the progress of the Missions that ran there."""

    left: int
    stayed: int
    progress: Progress


def drain_nodes(
    client: ConstellationClient, nodes: Sequence[str], patience_s: float, tell: Tell, reason: str = ""
) -> Iterator[tuple[str, Drained]]:
    """Drains the nodes, and stops what remains after `patience_s`. Raises OrbitError if a node is uncordoned.

    All the nodes are cordoned first, so that no work moves from one of them to another.
    """
    deadline_s = time.monotonic() + patience_s
    for node in nodes:
        client.cordon(node, reason=reason)
    before = {node: _capsules_on(client, node) for node in nodes}
    for node in nodes:
        client.drain(node)
    for node in nodes:
        leaving = _Leaving(client, node, tell)
        if leaving.capsules and (left_s := deadline_s - time.monotonic()) > 0:
            wait = describe_duration(round(left_s) or patience_s)
            tell(f"waiting up to {wait} for {leaving}; Ctrl-C leaves the node{'s' * bool(nodes[1:])} cordoned")
            leaving.wait(deadline_s)
        if leaving.capsules:
            client.drain(node, evict_jobs=True, if_cordoned=True)
            failing = sum(each.key in leaving.unrepeatable for each in leaving.capsules)
            but = f", except {failing} that may not be requeued and so failed" * bool(failing)
            tell(f"the deadline has passed: {leaving} stopped, to start again elsewhere{but}")
    for node, capsules in before.items():
        _await_stops(client, node, tell)
        progress = client.wait(dict.fromkeys(Ref(Kind.MISSION, each.mission, each.team) for each in capsules))
        stayed = len(_capsules_on(client, node))
        yield node, Drained(len(capsules) - stayed, stayed, progress)


class _Leaving:
    """The `capsules` that a drain has yet to move."""

    def __init__(self, client: ConstellationClient, node: str, tell: Tell) -> None:
        self._tell = tell
        self._client = client
        self._node = node
        here = _capsules_on(client, node)
        missions = {a.key: a for key in {each.mission_key for each in here} for a in self._read(key).missions}
        modules = {each: missions[each.mission_key].module_of(each) for each in here if each.mission_key in missions}
        self.capsules = [each for each, module in modules.items() if not module.per_node and not module.node_name]
        self._jobs = {each.key for each, module in modules.items() if module.is_job}
        self.unrepeatable = {each.key for each, module in modules.items() if module.no_requeue}
        self._gangs = {key for key, each in missions.items() if each.mission.gang}
        self._told: set[str] = set()

    def __str__(self) -> str:
        jobs = sum(each.key in self._jobs for each in self.capsules)
        counts = {"job": jobs, "replica": len(self.capsules) - jobs}
        return " and ".join(f"{count} {what}{'s' * (count > 1)}" for what, count in counts.items() if count)

    def wait(self, deadline_s: float) -> None:
        keys, explain_at_s = {each.key for each in self.capsules}, 0.0
        while self.capsules and time.monotonic() < deadline_s:
            time.sleep(_LOOK_EVERY_S)
            if not all(each.cordoned for each in self._client.snapshot(Kind.NODE, node=self._node).nodes):
                raise OrbitError(f"node {self._node} was uncordoned, which calls the drain off")
            self.capsules = [each for each in _capsules_on(self._client, self._node) if each.key in keys]
            if time.monotonic() >= explain_at_s:
                self._explain()
                explain_at_s = time.monotonic() + _EXPLAIN_EVERY_S

    def _explain(self) -> None:
        services = sorted({each.mission_key for each in self.capsules if each.key not in self._jobs})
        lines = [f"{key}: {each.rollout}" for key in services for each in self._read(key).module_notes if each.rollout]
        lines += [
            f"{key}: a gang moves all at once, which its budget forbids" for key in services if key in self._gangs
        ]
        for line in (each for each in lines if each not in self._told):
            self._tell(f"  {line}")
        self._told = set(lines)

    def _read(self, key: MissionKey) -> Snapshot:
        return self._client.snapshot(Kind.MISSION, team=key.team, mission=key.name)


def _await_stops(client: ConstellationClient, node: str, tell: Tell) -> None:
    """Waits for stopping capsules to exit, since the machine may be switched off as soon as the drain returns."""
    tell_once = cache(tell)
    while stopping := _capsules_on(client, node, stopping=True):
        if not all(each.ready for each in client.snapshot(Kind.NODE, node=node).nodes):
            raise OrbitError(
                f"node {node} is not reporting, so {stopping[0].name} may still be running there; "
                f"if it is off for good, `orbit delete node {node} --force` lets its jobs start elsewhere"
            )
        tell_once("waiting for its capsules to stop")
        time.sleep(_LOOK_EVERY_S)


def _capsules_on(client: ConstellationClient, node: str, *, stopping: bool = False) -> list[Capsule]:
    here = client.snapshot(Kind.CAPSULE, node=node).capsules
    return [each for each in here if each.holds_room and (each.state is CapsuleState.STOPPING) == stopping]
