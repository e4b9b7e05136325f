"""What the clients of Kubernetes and Slurm have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import MISSING, fields
from typing import Any, NoReturn, Self

from orbit_api.client.connections.addresses import External
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission, Module
from orbit_api.model.proposals import Cause, Effect, Outcome, Proposal, Refused, Spec, refused
from orbit_api.model.reasons import Why, cancelled
from orbit_api.model.records import AdmittedMission, Capsule, Status
from orbit_api.model.reports import Health
from orbit_api.primitives.errors import OrbitError, Unsupported
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import Resources

# These say where work goes, or how a client treats it. They ask nothing of the cluster.
MISSION_TERMS = ("name", "team", "modules", "user", "movable", "movable_to", "waits_for_quota")


class NoAccess(OrbitError):
    """This user has no way in to the cluster: no context or host for it, or one that leads to another."""


class ExternalClient(ABC):
    def __init__(self, where: External) -> None:
        self.where = where
        self.addresses: tuple[str, ...] = (where.address,)

    @abstractmethod
    def cluster_id(self, timeout_s: float | None = None) -> str:
        """As the cluster itself gives it. Raises NoAccess unless that is the one expected."""

    @abstractmethod
    def put(self, proposal: Proposal) -> Effect:
        """Raises Refused."""

    @abstractmethod
    def close(self) -> None: ...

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

    def apply(self, items: Iterable[Spec | Proposal]) -> list[Outcome]:
        """`only_if_fits` is not honoured, as only the cluster's own scheduler knows."""
        return [_outcome(self.put, item if isinstance(item, Proposal) else Proposal(item)) for item in items]

    def apply_objects(self, objects: Sequence[dict[str, Any]], user: str) -> Outcome:
        """Kubernetes objects, as one set."""
        return _outcome(self.put_objects, objects, user)

    def put_objects(self, objects: Sequence[dict[str, Any]], user: str) -> Effect:
        self.cannot("apply Kubernetes objects")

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


def _outcome(put: Callable[..., Effect], *arguments: object) -> Outcome:
    try:
        return Outcome(put(*arguments), 0)
    except Refused as error:
        return Outcome(Effect.REFUSED, 0, error.refusal)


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
