"""What a client can do with any cluster that takes work. A ConstellationClient does all of it, and more."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import Protocol, Self

from orbit_api.client.connections.move_site import Site
from orbit_api.client.connections.rollouts import Rollouts
from orbit_api.model.execution import LogChunk
from orbit_api.model.history import EndedRun, HistoryFilter, UsageTotal
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.proposals import Kind, Outcome, Proposal, Ref, Spec
from orbit_api.model.queue import QueuedWork
from orbit_api.model.records import Capsule, Snapshot, Status
from orbit_api.primitives.errors import Unsupported


class History(Protocol):
    def runs(self, wanted: HistoryFilter | None = None) -> list[EndedRun]: ...
    def totals(self, wanted: HistoryFilter | None = None) -> list[UsageTotal]: ...


class Downloads(Protocol):
    def download(
        self, capsule: Capsule, places: dict[str, str], folder: str | PathLike[str] = ".", *, from_node: bool = False
    ) -> list[str]: ...


class Siblings:
    """Opens clients of the clusters that work has moved to or from. They are closed with the client that owns them."""

    def __init__(self, dial: Callable[[Sequence[str]], "ClusterClient"] | None = None) -> None:
        self.dial = dial
        self._clients: dict[tuple[str, ...], ClusterClient] = {}

    def __call__(self, *addresses: str) -> "ClusterClient":
        if self.dial is None or not addresses:
            raise Unsupported("this client cannot reach other clusters")
        if addresses not in self._clients:
            self._clients[addresses] = self.dial(addresses)
        return self._clients[addresses]

    def close(self) -> None:
        for each in self._clients.values():
            each.close()


class ClusterClient(Protocol):
    """Each method works as in ConstellationClient, or raises Unsupported if that kind of cluster cannot do it.

    Applying a Mission again makes no second copy, even if the first reply was lost.
    """

    addresses: tuple[str, ...]

    sibling: Siblings

    @property
    def history(self) -> History: ...

    @property
    def capsules(self) -> Downloads: ...

    @property
    def moves(self) -> Site: ...

    @property
    def services(self) -> Rollouts: ...
    def queue(self, *, team: str = "", user: str = "", mission: str = "", limit: int = 0) -> list[QueuedWork]: ...
    def status(self, *, timeout_s: float | None = None) -> Status: ...
    def apply(self, items: Iterable[Spec | Proposal], *, dry_run: bool = False) -> list[Outcome]: ...
    def snapshot(self, *kinds: Kind, team: str = "", mission: str = "", node: str = "") -> Snapshot: ...
    def read_log(
        self, capsule: Capsule, offset: int = 0, *, wait_s: float = 0.0, session: str = "", consumes: bool = False
    ) -> LogChunk: ...
    def cancel(self, mission: str, *, team: str = DEFAULT_TEAM, tasks: str = "", user: str = "") -> Outcome: ...
    def hold(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome: ...
    def release(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome: ...
    def retry(self, mission: str, *, team: str = DEFAULT_TEAM, force: bool = False) -> Outcome: ...
    def scale(self, mission: str, replicas: int, *, team: str = DEFAULT_TEAM, module: str = "") -> Outcome: ...

    def delete(self, ref: Ref) -> Outcome: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...


def work_id(key: MissionKey) -> str:
    """A Mission's id, the same in every client. It is used as the intent id, and as a mark in Kubernetes and Slurm."""
    return hashlib.sha256(str(key).encode()).hexdigest()[:16]
