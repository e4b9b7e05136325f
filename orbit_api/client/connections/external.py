"""What the clients of Kubernetes and Slurm have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import partial
from os import PathLike
from typing import IO, Any, NamedTuple, NoReturn, Self

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.any_cluster import Downloads, History, Siblings
from orbit_api.client.connections.archives import Uploadable, unpack_download
from orbit_api.client.connections.move_site import Site
from orbit_api.client.connections.rollouts import Rollouts
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.proposals import Cause, Effect, Outcome, Proposal, Refused, Spec, refused
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Why, cancelled
from orbit_api.model.records import AdmittedMission, Capsule, Status
from orbit_api.model.reports import Health
from orbit_api.model.secrets import ConfigMap, Secret, ValuesRef
from orbit_api.primitives.errors import OrbitError, Unsupported
from orbit_api.primitives.frozen import FrozenMap, Labels
from orbit_api.rules.constraints import Requirement
from orbit_api.rules.resources import Resources

# These say where work goes, or how a client treats it. They ask nothing of the cluster.
MISSION_TERMS = ("name", "team", "modules", "user", "movable", "movable_to", "waits_for_quota")


class NoAccess(OrbitError):
    """This user has no way in to the cluster: no context or host for it, or one that leads to another."""


class ApplyTerms(NamedTuple):
    """How one Mission is sent. Kubernetes takes `objects` in its place, or else the `values` along with it.

    `tell` is given notes and warnings, and `show` the differences that a dry run finds, or what is deleted.
    `uploads` are by digest. With `movable_to`, the Jobs among the `objects` may move to clusters that meet it.
    `spared` is the kind, namespace and name of what the command's files have, which is never pruned.
    """

    dry_run: bool = False
    adopt: bool = False
    prune: bool = False
    delete_volumes: bool = False
    objects: Sequence[dict[str, Any]] = ()
    values: Sequence[Secret | ConfigMap] = ()
    spared: Collection[tuple[str, str, str]] = ()
    tell: Callable[[str], None] = lambda _: None
    show: Callable[[str], None] = lambda _: None
    uploads: Mapping[str, Uploadable] = FrozenMap()
    movable_to: tuple[Requirement, ...] | None = None

    def upload_for(self, mission: Mission) -> Uploadable | None:
        """Raises Refused if it names one that is not here."""
        if (digest := mission.modules[0].upload) and digest not in self.uploads:
            raise refused(Cause.CONFLICT, "it names an upload; send that folder with --upload")
        return self.uploads.get(digest)


class ExternalClient(ABC):
    def __init__(self, where: External) -> None:
        self.where = where
        self.addresses: tuple[str, ...] = (where.address,)
        self.sibling = Siblings()

    @abstractmethod
    def cluster_id(self, timeout_s: float | None = None) -> str:
        """As the cluster itself gives it. Raises NoAccess unless that is the one expected."""

    @abstractmethod
    def put(self, proposal: Proposal, terms: ApplyTerms) -> Effect:
        """Raises Refused."""

    @abstractmethod
    def waiting_work(self, team: str) -> Iterable[QueuedWork]:
        """Every user's, in order. It need not leave out other teams than `team`."""

    @abstractmethod
    def keys_in(self, team: str, ref: ValuesRef) -> Collection[str] | None:
        """Those of a Secret or ConfigMap, or None if there is none. Raises Refused if the user may not look."""

    @abstractmethod
    def fetch(self, capsule: Capsule, paths: Sequence[str], archive: IO[bytes], *, from_node: bool) -> None:
        """Writes an archive that has those of the capsule's paths which exist."""

    @property
    @abstractmethod
    def moves(self) -> Site: ...

    def close(self) -> None:
        self.sibling.close()

    @property
    def capsules(self) -> Downloads:
        return self

    def download(
        self, capsule: Capsule, places: dict[str, str], folder: str | PathLike[str] = ".", *, from_node: bool = False
    ) -> list[str]:
        return unpack_download(partial(self.fetch, capsule, list(places), from_node=from_node), places, folder)

    def keep_files_reachable(self, admitted: AdmittedMission) -> None:  # noqa: B027 (most kinds need nothing)
        """Called while a client follows the work."""

    @property
    def services(self) -> Rollouts:
        self.cannot("roll out services")

    def scale(self, mission: str, replicas: int, *, team: str = DEFAULT_TEAM, module: str = "") -> Outcome:
        self.cannot("scale work")

    def status(self, *, timeout_s: float | None = None) -> Status:
        """It shows only that the cluster answers. Its labels and load are known to its reporter alone."""
        return Status(
            name=self.where.name,
            id=self.cluster_id(timeout_s),
            index=0,
            health=Health.HEALTHY,
            health_reason="",
            labels=Labels(),
            capacity=Resources(),
            used=Resources(),
            pending=Resources(),
        )

    @property
    def history(self) -> History:
        raise Unsupported(f"the {self.where} keeps no history")

    def queue(self, *, team: str = "", user: str = "", mission: str = "", limit: int = 0) -> list[QueuedWork]:
        listed = (each for each in self.waiting_work(team) if team in ("", each.team))
        return [each for each in listed if user in ("", each.user) and mission in ("", each.mission)][: limit or None]

    def apply(self, items: Iterable[Spec | Proposal], *, dry_run: bool = False) -> list[Outcome]:
        """`only_if_fits` is not honoured, as only the cluster's own scheduler knows."""
        proposals = (item if isinstance(item, Proposal) else Proposal(item) for item in items)
        return [self.send(each, ApplyTerms(dry_run)) for each in proposals]

    def send(self, proposal: Proposal, terms: ApplyTerms) -> Outcome:
        try:
            return Outcome(self.put(proposal, terms), 0)
        except Refused as error:
            return Outcome(Effect.REFUSED, 0, error.refusal)

    @property
    def namespace(self) -> str:
        """The team of a manifest's objects that name none."""
        return DEFAULT_TEAM

    def has_claim(self, claims: Sequence[MissionKey]) -> bool:
        return False

    def own_objects(self, objects: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Those of a file's that Orbit has applied here."""
        return []

    def delete_objects(self, objects: Sequence[dict[str, Any]], terms: ApplyTerms) -> bool:
        """Returns whether all of them went, that were to go."""
        self.cannot("delete Kubernetes objects")

    def hold(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        self.cannot("hold work")

    def release(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        self.cannot("release work")

    def retry(self, mission: str, *, team: str = DEFAULT_TEAM, force: bool = False) -> Outcome:
        self.cannot("retry work")

    def cannot(self, what: str) -> NoReturn:
        raise Unsupported(f"Orbit cannot {what} in the {self.where}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def fields_beyond(value: Any, carried: Collection[str]) -> Iterator[str]:
    """A dataclass's other fields that are set. A new field is thus refused until it is carried."""
    for field in fields(value):
        if field.name not in carried and (field.default is MISSING or getattr(value, field.name) != field.default):
            yield field.name


def not_carried(kind: str, left_out: Iterable[str]) -> Refused:
    return refused(Cause.CONFLICT, f"this cannot be carried to {kind}: {', '.join(dict.fromkeys(left_out))}")


def as_admitted(mission: Mission, submitted_by: str, cancelled_by: str | None) -> AdmittedMission:
    stopped = Why() if cancelled_by is None else cancelled(f"by {cancelled_by}")
    return AdmittedMission(
        mission=mission,
        version=1,
        id_offset=-1,  # Only a Constellation gives job ids, and 0 is none.
        priority=mission.priority or 0,
        preempts=False,
        submitted_by=submitted_by,
        stop_reason=stopped.text,
        stop_reason_code=stopped.code,
    )


def capsule_of(mission: Mission, module: Module, slot: str, why: Why = Why(), **known: Any) -> Capsule:
    envelope = module.envelope
    return Capsule(
        team=mission.team,
        mission=mission.name,
        module=module.name,
        slot=slot,
        requests=envelope.requests,
        limits=envelope.limits,
        qos=envelope.qos,
        batch=1,
        reason=why.text,
        reason_code=why.code,
        **known,
    )
