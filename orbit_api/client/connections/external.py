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

# These Mission fields say where work goes, or how a client treats it. They need no support from the cluster.
MISSION_TERMS = ("name", "team", "modules", "user", "movable", "movable_to", "waits_for_quota")


class NoAccess(OrbitError):
    """The user has no context or host for the cluster, or the configured one leads to a different cluster."""


class ApplyTerms(NamedTuple):
    """Options for sending one Mission. Kubernetes gets `objects` instead of it, or else the Mission and `values`.

    `tell` receives notes and warnings. `show` receives a dry run's differences, or what is deleted.
    `uploads` are by digest. With `movable_to`, the Jobs in `objects` may move to clusters that match it.
    `spared` has the kind, namespace and name of each object in the command's files. These are never pruned.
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
        """The Mission's upload, if it has one. Raises Refused if that upload is not in `uploads`."""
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
        """The id that the cluster reports. Raises NoAccess if it is not the expected id."""

    @abstractmethod
    def put(self, proposal: Proposal, terms: ApplyTerms) -> Effect:
        """Creates or changes one object. Raises Refused."""

    @abstractmethod
    def waiting_work(self, team: str) -> Iterable[QueuedWork]:
        """Every user's waiting work, in order. The result may include teams other than `team`."""

    @abstractmethod
    def keys_in(self, team: str, ref: ValuesRef) -> Collection[str] | None:
        """The keys of a Secret or ConfigMap, or None if it does not exist.

        Raises Refused if the user may not read it.
        """

    @abstractmethod
    def fetch(self, capsule: Capsule, paths: Sequence[str], archive: IO[bytes], *, from_node: bool) -> None:
        """Writes an archive of the capsule's `paths`, skipping any that do not exist."""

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
        """Called repeatedly while a client follows the work, so that the work's files stay available."""

    @property
    def services(self) -> Rollouts:
        self.cannot("roll out services")

    def scale(self, mission: str, replicas: int, *, team: str = DEFAULT_TEAM, module: str = "") -> Outcome:
        self.cannot("scale work")

    def status(self, *, timeout_s: float | None = None) -> Status:
        """Shows only that the cluster answers. Only the cluster's reporter knows its labels and load."""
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
        """Ignores `only_if_fits`, since only the cluster's own scheduler knows whether work fits."""
        proposals = (item if isinstance(item, Proposal) else Proposal(item) for item in items)
        return [self.send(each, ApplyTerms(dry_run)) for each in proposals]

    def send(self, proposal: Proposal, terms: ApplyTerms) -> Outcome:
        try:
            return Outcome(self.put(proposal, terms), 0)
        except Refused as error:
            return Outcome(Effect.REFUSED, 0, error.refusal)

    @property
    def namespace(self) -> str:
        """The team for manifest objects that have no namespace."""
        return DEFAULT_TEAM

    def has_claim(self, claims: Sequence[MissionKey]) -> bool:
        return False

    def has_own_service(self, services: Sequence[MissionKey]) -> bool:
        return False

    def own_objects(self, objects: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Which of a file's objects Orbit has applied to this cluster."""
        return []

    def delete_objects(self, objects: Sequence[dict[str, Any]], terms: ApplyTerms) -> bool:
        """Deletes a file's objects, and returns whether all that should be deleted were."""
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
    """The names of a dataclass's set fields that are not in `carried`. New fields are thus refused until supported."""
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
        id_offset=-1,  # Only a Constellation assigns job ids. This makes the id 0, which means none.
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
