"""The commands that take a node out of use: cordon, uncordon and drain."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from orbit_api.primitives.errors import OrbitError
from orbit_cli.display.output import counted, note, show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.client.connections.constellation import ConstellationClient
    from orbit_api.model.keys import MissionKey
    from orbit_api.model.records import Capsule, Snapshot

NodeName = Annotated[list[str], typer.Argument(metavar="NODE")]
_LOOK_EVERY_S = 0.25
_EXPLAIN_EVERY_S = 1.0


@as_client
def cordon(node: NodeName, constellation: options.Constellation = None) -> None:
    """Place no more work on a node. What is there stays.

    Example: orbit cordon node-3
    """
    with _client(constellation) as client:
        client.cordon(name := _node_name(node))
    show(f"Node {name} cordoned")


@as_client
def uncordon(node: NodeName, constellation: options.Constellation = None) -> None:
    """Let a node take work again. A drain that is still waiting is called off.

    Example: orbit uncordon node-3
    """
    with _client(constellation) as client:
        client.uncordon(name := _node_name(node))
    show(f"Node {name} uncordoned")


@as_client
def drain(
    node: NodeName,
    constellation: options.Constellation = None,
    deadline: Annotated[str, typer.Option(help="How long to wait for jobs and services. 0 moves them now.")] = "10m",
) -> None:
    """Cordon a node and move its work to other nodes. Capsules that are tied to the node stay.

    Running jobs may finish. A service's replacements start first, and it keeps to its budget.
    Whatever is left at the deadline is stopped, and starts again elsewhere.

    Example: orbit drain node-3 --deadline 1h
    """
    from orbit_api.model.proposals import Kind, Ref

    name = _node_name(node)
    deadline_s = time.monotonic() + (0 if deadline in ("0", "0s") else options.seconds(deadline, "--deadline"))
    with _client(constellation) as client:
        before = _capsules_on(client, name)
        client.drain(name)
        leaving = _Leaving(client, name)
        if leaving.capsules and time.monotonic() < deadline_s:
            note(f"waiting up to {deadline} for {leaving}; Ctrl-C leaves the node cordoned")
            leaving.wait(deadline_s)
        if leaving.capsules:
            client.drain(name, evict_jobs=True, if_cordoned=True)
            note(f"the deadline has passed: {leaving} stopped, to start again elsewhere")
        scheduled = client.wait(dict.fromkeys(Ref(Kind.MISSION, each.mission, each.team) for each in before))
        stay = len(_capsules_on(client, name))
    tied = f", and {stay} tied to it stayed" if stay else ""
    show(f"Node {name} drained: {counted(len(before) - stay, 'capsule')} left it{tied}")
    for reason, count in scheduled.pending.items():
        show(f"  {count} Pending: {reason}")


class _Leaving:
    """The `capsules` that a drain has yet to move."""

    def __init__(self, client: "ConstellationClient", node: str) -> None:
        self._client = client
        self._node = node
        here = _capsules_on(client, node)
        missions = {a.key: a for key in {each.mission_key for each in here} for a in self._read(key).missions}
        modules = {each: missions[each.mission_key].module_of(each) for each in here if each.mission_key in missions}
        self.capsules = [each for each, module in modules.items() if not module.per_node and not module.node_name]
        self._jobs = {each.key for each, module in modules.items() if module.is_job}
        self._gangs = {key for key, each in missions.items() if each.mission.gang}
        self._told: set[str] = set()

    def __str__(self) -> str:
        jobs = sum(each.key in self._jobs for each in self.capsules)
        counts = {"job": jobs, "replica": len(self.capsules) - jobs}
        return " and ".join(counted(count, what) for what, count in counts.items() if count)

    def wait(self, deadline_s: float) -> None:
        from orbit_api.model.proposals import Kind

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
            note(f"  {line}")
        self._told = set(lines)

    def _read(self, key: "MissionKey") -> "Snapshot":
        from orbit_api.model.proposals import Kind

        return self._client.snapshot(Kind.MISSION, team=key.team, mission=key.name)


def _capsules_on(client: "ConstellationClient", node: str) -> list["Capsule"]:
    from orbit_api.model.proposals import Kind

    return [each for each in client.snapshot(Kind.CAPSULE, node=node).capsules if each.holds_room]


def _client(addresses: list[str] | None) -> "ConstellationClient":
    return connect.constellation(*options.one_constellation(addresses))


def _node_name(words: list[str]) -> str:
    from orbit_api.model.proposals import Kind
    from orbit_cli.flags.refs import ref_from

    return ref_from(words, "default", [Kind.NODE]).name
