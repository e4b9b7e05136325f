"""Work, as it is declared: a Mission of Modules, whose replicas each run some Payloads."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from orbit_api.model.indexes import parse_indexes
from orbit_api.model.job_options import Allocation, JobOptions, PrivateEnvironment
from orbit_api.model.keys import DEFAULT_TEAM, MAIN, MissionKey, new_key
from orbit_api.model.payload import Payload
from orbit_api.model.running import Port, Rollout, WarningSignal, check_command
from orbit_api.model.schedule import Schedule
from orbit_api.primitives import limits as most
from orbit_api.primitives.checks import (
    check_digest,
    check_inner_path,
    check_label_key,
    check_labels,
    check_name,
    check_range,
    check_size,
    check_text,
    check_unique,
)
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import footprint
from orbit_api.rules.constraints import HOSTNAME, Constraints, Requirement
from orbit_api.rules.envelope import Qos, check_within_limits, filled, peak, qos_class
from orbit_api.rules.fit import Demand, demand_of
from orbit_api.rules.resources import CPU, MEMORY, Resources

LOWEST_PRIORITY = -(2**31)
HIGHEST_PRIORITY = 2**31 - 1
_UNPROBED_MIN_READY_S = 5.0
_STOP_DELAY_S = 5.0
_IS_JOB = attrgetter("is_job")
_RUN_SUFFIX_LENGTH = len("-20260131-0930")


class Restart(StrEnum):
    ALWAYS = "Always"
    ON_FAILURE = "OnFailure"
    NEVER = "Never"


@dataclass(frozen=True, slots=True, kw_only=True)
class Spread:
    """Spreads a Module's replicas over the values of a node label.

    Capsules that are being replaced count against `at_most`, unless it is `per_revision`, and never against a skew.
    """

    key: str = HOSTNAME
    max_skew: int = 1
    at_most: int = 0
    required: bool = True
    per_revision: bool = False

    def __post_init__(self) -> None:
        check_label_key(self.key, "key")
        check_range(self.max_skew, 1, most.CAPSULES_PER_MISSION, "max_skew")
        check_range(self.at_most, 0, most.CAPSULES_PER_MISSION, "at_most")


@dataclass(frozen=True, slots=True)
class Envelope:
    """The effective requests, limits and QoS class of each capsule of a Module."""

    requests: Resources
    limits: Resources
    qos: Qos
    demand: Demand


@dataclass(frozen=True, kw_only=True)
class Module(Constraints):
    """A set of identical replicas. Its own `requests` and `limits` override the sum over its Payloads.

    upload: the digest of a folder that is the initial content of each capsule's scratch folder.
    downloads: paths in the scratch folder that the Constellation keeps when a capsule ends.
    attached: a client will read all the output, so the node spools whatever the client has not read yet.
    array: the task indexes, such as 0-29. Up to `replicas` tasks run at once.
    array_values: for each index from 0, an argument that is appended to that task's command.
    distributed: the replicas are ranks of one program. They are told where to meet, and end or restart together.
    labels: the labels that a DisruptionBudget's selector matches.
    annotations: not interpreted, but changing them replaces the capsules.
    stop_delay_s: the time from a ready capsule leaving the endpoints until SIGTERM. Default: 5 with ports, else 0.
    exclusive: each capsule has a node to itself.
    no_requeue: a capsule that is taken off its node fails instead of going back to the queue.
    account: the Unix account that the capsules must run under.
    """

    name: str = MAIN
    replicas: int = 1
    requests: Resources = Resources()
    limits: Resources = Resources()
    payloads: tuple[Payload, ...] = ()
    init_payloads: tuple[Payload, ...] = ()
    overhead: Resources = Resources()
    spread: tuple[Spread, ...] = ()
    per_node: bool = False
    node_name: str = ""
    restart: Restart = Restart.ALWAYS
    grace_s: float = 30.0
    time_limit_s: float = 0.0
    max_restarts: int | None = None
    completions: int = 0
    rollout: Rollout = Rollout()
    upload: str = ""
    downloads: tuple[str, ...] = ()
    attached: bool = False
    array: str = ""
    array_values: tuple[str, ...] = ()
    distributed: bool = False
    warning: WarningSignal | None = None
    labels: Labels = Labels()
    annotations: Labels = Labels()
    stop_delay_s: float | None = None
    requeue_if_lost: bool = False
    from_team: bool = False
    exclusive: bool = False
    no_requeue: bool = False
    account: str = ""
    allocation: Allocation | None = None
    account_verified: bool = False
    inherits_environment: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.name, "name")
        check_range(self.replicas, 0, most.CAPSULES_PER_MISSION, "replicas")
        check_size(self.all_payloads, most.PAYLOADS, "payloads")
        check_unique((payload.name for payload in self.all_payloads), "payloads")
        check_size(self.spread, most.RULES, "spread")
        check_text(self.node_name, "node_name")
        check_within_limits(self.requests, self.limits)
        if any(payload.sidecar for payload in self.payloads):
            raise InvalidInput("only an init Payload can be a sidecar", "payloads")
        if self.per_node and self.replicas != 1:
            raise InvalidInput("cannot be set on a per-node Module", "replicas")
        self._check_lifetime()
        self._check_transfers()
        self._check_serving()
        self._check_job_options()
        if self.array or self.array_values or self.distributed:
            self._check_tasks()
        _ = self.envelope  # Computing the envelope validates it.

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, object]:
        # Leaves out cached values, since a hash is valid in one process only.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(self.__getstate__().values()))

    @cached_property
    def footprint(self) -> int:
        """Roughly how many bytes of memory this object uses."""
        return footprint(self)

    def _check_lifetime(self) -> None:
        check_range(self.grace_s, 0, most.DURATION_S, "grace_s")
        check_range(self.time_limit_s, 0, most.DURATION_S, "time_limit_s")
        check_range(self.max_restarts or 0, 0, 2**31 - 1, "max_restarts")
        check_range(self.completions, 0, most.CAPSULES_PER_MISSION, "completions")
        if self.max_restarts is not None and self.restart != Restart.ON_FAILURE:
            raise InvalidInput("needs restart: OnFailure", "max_restarts")
        if self.requeue_if_lost and not self.is_job:
            raise InvalidInput("is for jobs; a service always leaves a node that is lost", "requeue_if_lost")
        if self.completions and (self.per_node or not self.is_job):
            raise InvalidInput("needs restart: OnFailure or Never, and a Module that is not per-node", "completions")

    def _check_job_options(self) -> None:
        check_text(self.account, "account")
        for field in ("exclusive", "no_requeue", "allocation"):
            if getattr(self, field) and (self.per_node or not self.is_job):
                raise InvalidInput("needs restart: OnFailure or Never, and a Module that is not per-node", field)
        if self.no_requeue and (self.requeue_if_lost or self.restart is not Restart.NEVER):
            raise InvalidInput("cannot go with retries or requeue_if_lost", "no_requeue")
        if self.allocation:
            if len(self.all_payloads) != 1 or not self.all_payloads[0].command or self.names_images:
                raise InvalidInput("needs one Payload, with a command and no image", "allocation")
            if self.completions or not (self.replicas <= 1 or self.array or self.distributed):
                raise InvalidInput("with several capsules, it must be distributed or an array", "allocation")

    def _check_serving(self) -> None:
        check_labels(self.labels, "labels")
        check_size(self.annotations, most.LABELS, "annotations")
        check_range(self.stop_delay_s or 0, 0, most.STOP_DELAY_S, "stop_delay_s")
        check_size(self.ports, most.PORTS, "ports")
        check_unique(names := [each.name for each in self.ports], "ports")
        check_unique((str(each.number) for each in self.ports if each.number), "ports")
        for field in ("payloads", "init_payloads"):
            for position, payload in enumerate(getattr(self, field)):
                for kind, probe in payload.probes.items():
                    if probe.port_name not in ("", *names):
                        cause = f"the Module has no port named {quoted(probe.port_name)}"
                        raise InvalidInput(cause, field, position, kind, "port_name")

    def _check_tasks(self) -> None:
        if not self.is_job or self.per_node or self.completions or (self.array and self.distributed):
            cause = "needs restart: OnFailure or Never, and cannot go with per_node or completions"
            both = "cannot go with distributed" * bool(self.array and self.distributed)
            raise InvalidInput(both or cause, "array" if self.array else "distributed")
        if self.distributed and self.restart is Restart.ON_FAILURE and self.max_restarts is None:
            raise InvalidInput("is required, since a distributed job restarts with no pause", "max_restarts")
        with at("array"):
            needed = self.indexes.bit_length()
        check_command(self.array_values, "array_values")
        if self.array_values and not (0 < needed <= len(self.array_values) and len(self.payloads) == 1):
            raise InvalidInput("needs one Payload and an array, and a value for each of its indexes", "array_values")

    def _check_transfers(self) -> None:
        if self.upload:
            check_digest(self.upload, "upload")
        check_size(self.downloads, most.RULES, "downloads")
        for path in self.downloads:
            check_inner_path(path, "downloads")
        if self.downloads and not self.is_job:
            raise InvalidInput("needs restart: OnFailure or Never", "downloads")
        if sum(payload.stdin for payload in self.all_payloads) > 1:
            raise InvalidInput("only one can have stdin", "payloads")

    @cached_property
    def needs_images(self) -> bool:
        return any(each.runs_only_in_image for each in self.all_payloads)

    @property
    def is_confined(self) -> bool:
        return self.from_team

    @property
    def needs_account(self) -> tuple[str, bool]:
        return self.account, self.account_verified

    @cached_property
    def holds_secret(self) -> bool:
        sources = (each for payload in self.all_payloads for each in (*payload.env_from, *payload.mounts))
        return self.inherits_environment or any(each.secret for each in sources)

    @cached_property
    def names_files(self) -> bool:
        """Whether any Payload names files for its standard streams."""
        return any(each.streams for each in self.all_payloads)

    @cached_property
    def names_images(self) -> bool:
        return any(each.image for each in self.all_payloads)

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        """The ports of all Payloads, in the same order as a capsule's `ports`."""
        return tuple(port for each in self.all_payloads for port in (*each.ports, *each.container_ports))

    def ports_taken(self, *, with_agent: bool) -> tuple[Port, ...]:
        """The ports that a capsule takes on its node. Container ports count only on a node with an agent."""
        if with_agent or not self.ports:
            return self.ports
        return tuple(port for each in self.all_payloads for port in each.ports)

    def fixed_ports(self, *, with_agent: bool) -> list[int]:
        return [each.number for each in self.ports_taken(with_agent=with_agent) if each.number]

    @property
    def available_after_s(self) -> float:
        """How long a capsule must stay ready before it counts as available, so that other capsules may be stopped."""
        if self.rollout.min_ready_s is not None:
            return self.rollout.min_ready_s
        return 0.0 if any(each.readiness for each in self.all_payloads) else _UNPROBED_MIN_READY_S

    @property
    def stops_after_s(self) -> float:
        return _STOP_DELAY_S * bool(self.ports) if self.stop_delay_s is None else self.stop_delay_s

    @property
    def images(self) -> list[str]:
        return list(dict.fromkeys(each.image for each in self.all_payloads if each.image))

    @property
    def indexes(self) -> int:
        """The array's indexes, as a bit set."""
        return parse_indexes(self.array) if self.array else 0

    @property
    def least_replicas(self) -> int:
        """How many replicas must fit for the Module to count as placed. An array's tasks start one by one."""
        return min(self.replicas, 1) if self.array else self.replicas

    @cached_property
    def is_job(self) -> bool:
        return self.restart != Restart.ALWAYS

    @property
    def outlasts_loss(self) -> bool:
        """Whether a capsule stays assigned to a lost node, where it may still be running."""
        return self.is_job and self.runs and not self.requeue_if_lost

    @property
    def runs(self) -> bool:
        """Whether any Payload has a command or an image. If not, the capsules only reserve resources."""
        return any(payload.command or payload.image for payload in self.all_payloads)

    @property
    def all_payloads(self) -> tuple[Payload, ...]:
        return self.init_payloads + self.payloads

    @cached_property
    def envelope(self) -> Envelope:
        requests = peak(
            (filled(each.requests, each.limits) for each in self.payloads),
            ((filled(each.requests, each.limits), each.sidecar) for each in self.init_payloads),
        )
        limits = peak(
            (each.limits for each in self.payloads), ((each.limits, each.sidecar) for each in self.init_payloads)
        )
        for name, own in (self.limits | self.requests).items():
            if own < requests.get(name, 0):
                asked = Resources.describe(name, requests[name])
                field = "requests" if name in self.requests else "limits"
                raise InvalidInput(f"is less than the {asked} that the Payloads request", field, name)
        whole = Resources(self.limits | requests | self.requests)
        if {CPU, MEMORY} & (self.requests.keys() | self.limits.keys()):
            qos = qos_class([(whole, self.limits)])
        else:
            qos = qos_class([(filled(each.requests, each.limits), each.limits) for each in self.all_payloads])
        limits |= self.limits
        limited_overhead = {name: amount for name, amount in self.overhead.items() if limits.get(name)}
        effective = Resources.total([whole, self.overhead])
        with at("requests"):
            demand = demand_of(effective, self.constraints())
        return Envelope(effective, Resources.total([limits, limited_overhead]), qos, demand)

    def same_capsules(self, other: "Module") -> bool:
        """Whether the two Modules have interchangeable capsules."""
        return self == other or self.counted_as(other) == other

    def counted_as(self, other: "Module") -> "Module":
        """A copy with `other`'s counts, rollout and labels, which do not affect individual capsules.

        Returns this Module unchanged if it is distributed, or if the two Modules differ in form.
        """
        if self._form() != other._form() or self.distributed:  # Each rank is told the number of ranks.
            return self
        counts = {name: getattr(other, name) for name in ("replicas", "completions", "array", "rollout", "labels")}
        return replace(self, **counts)

    def _form(self) -> object:
        return self.per_node, self.is_job, bool(self.array), self.array_values


@dataclass(frozen=True, slots=True, kw_only=True)
class Mission:
    """An application or job, owned by a team.

    user: the user whose turn it takes in the team's queue, if not the submitter.
    after, after_any: Missions of the same team that must first succeed, or end in any way.
    held: no capsule starts until the Mission is released.
    schedule: the Mission runs nothing itself, and a copy of it is created at each scheduled time.
    waits_for_quota: while the team's quota is used up, the Mission waits instead of being refused.
    movable: until it is first placed, it may be moved to a Constellation whose labels match `movable_to`.
    deadline_s: the Mission fails if it has not ended this long after admission or a retry. Waiting counts too.
    """

    name: str
    team: str = DEFAULT_TEAM
    modules: tuple[Module, ...]
    priority_class: str = ""
    priority: int | None = None
    preempts: bool | None = None
    gang: bool = False
    user: str = ""
    labels: Labels = Labels()
    after: tuple[str, ...] = ()
    after_any: tuple[str, ...] = ()
    held: bool = False
    schedule: Schedule | None = None
    waits_for_quota: bool = False
    movable: bool = False
    movable_to: tuple[Requirement, ...] = ()
    deadline_s: float = 0.0
    job: JobOptions | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_name(self.team, "team")
        if self.priority_class or self.user:
            check_text(self.priority_class, "priority_class")
            check_text(self.user, "user")
        if self.priority is not None:
            check_range(self.priority, LOWEST_PRIORITY, HIGHEST_PRIORITY, "priority")
        if len(self.modules) != 1:  # A single Module has already checked its own replica count.
            self._check_modules()
        if self.gang and any(module.per_node or module.node_name for module in self.modules):
            raise InvalidInput("cannot hold a Module that is per-node or names its node", "gang")
        if self.gang and any(module.completions for module in self.modules):
            raise InvalidInput("runs all of its capsules at once, so its Modules cannot have completions", "gang")
        if self.labels:
            check_labels(self.labels, "labels")
        if self.movable_to and not self.movable:
            raise InvalidInput("needs movable: true", "movable_to")
        if self.is_batch:
            self._check_batch()
            if self.job:
                self._check_job(self.job)

    def _check_modules(self) -> None:
        if not self.modules:
            raise InvalidInput("must not be empty", "modules")
        check_size(self.modules, most.MODULES, "modules")
        check_unique((module.name for module in self.modules), "modules")
        if sum(module.completions or module.replicas for module in self.modules) > most.CAPSULES_PER_MISSION:
            raise InvalidInput(f"have more than {most.CAPSULES_PER_MISSION:,} replicas together", "modules")

    def _check_batch(self) -> None:
        check_size(self.movable_to, most.RULES, "movable_to")
        check_range(self.deadline_s, 0, most.DURATION_S, "deadline_s")
        if self.deadline_s and not self.is_job:
            raise InvalidInput("needs restart: OnFailure or Never", "deadline_s")
        for field in ("after", "after_any"):
            check_size(names := getattr(self, field), most.DEPENDENCIES, field)
            for name in names:
                check_name(name, field)
            if self.name in names:
                raise InvalidInput("makes a cycle: it names this Mission itself", field)
        if self.modules[1:] and any(each.array or each.distributed for each in self.modules):
            raise InvalidInput("an array or a distributed Module must be its Mission's only one", "modules")
        if self.gang and self.modules[0].array:
            raise InvalidInput("cannot go with an array, whose tasks start one by one", "gang")
        if self.modules[0].distributed and not self.gang:
            raise InvalidInput("must be true for a distributed Module", "gang")
        if self.schedule and (self.dependencies or not self.is_job):
            raise InvalidInput("needs restart: OnFailure or Never, and cannot go with after or after_any", "schedule")
        if self.schedule:
            check_text(self.name, "name", longest=most.NAME_LENGTH - _RUN_SUFFIX_LENGTH)

    def _check_job(self, job: JobOptions) -> None:
        if not self.is_job:
            raise InvalidInput("needs restart: OnFailure or Never", "job")
        if any(each.mission == self.name for each in job.conditions):
            raise InvalidInput("makes a cycle: it names this Mission itself", "job", "conditions")
        if job.any_condition and (self.after or self.after_any):
            raise InvalidInput("cannot go with after or after_any", "job", "any_condition")
        if self.movable and (job.defers or job.environment):
            raise InvalidInput("cannot go with conditions, a time to begin or a private environment", "movable")
        if self.schedule and job.begin:
            raise InvalidInput("cannot go with a schedule", "job", "begin")
        if job.environment and any(each.names_images for each in self.modules):
            raise InvalidInput("cannot go with an image, which has its own", "job", "environment")

    @property
    def is_batch(self) -> bool:
        """Whether it is held, movable, scheduled, an array or distributed, has a deadline or job options, or waits."""
        for module in self.modules:
            if module.array or module.distributed:
                return True
        waits = self.after or self.after_any or self.held or self.waits_for_quota
        return bool(waits or self.schedule or self.movable or self.deadline_s or self.job)

    @property
    def is_job(self) -> bool:
        return all(map(_IS_JOB, self.modules))

    @property
    def dependencies(self) -> tuple[str, ...]:
        """The names of the Missions that it waits for."""
        conditional = (each.mission for each in self.job.conditions) if self.job else ()
        return tuple(dict.fromkeys((*self.after, *self.after_any, *conditional)))

    @property
    def uploads(self) -> list[str]:
        """The digests of the folders that its Modules start from."""
        return list(dict.fromkeys(each.upload for each in self.modules if each.upload))

    @property
    def key(self) -> MissionKey:
        return new_key(MissionKey, (self.team, self.name))

    @property
    def total(self) -> Resources:
        """The total requests of the Mission's replicas, including their pod slots."""
        return Resources.total(each.envelope.demand.amounts.times(each.least_replicas) for each in self.modules)


def with_environment(mission: Mission, environment: PrivateEnvironment) -> Mission:
    return replace(mission, job=replace(mission.job or JobOptions(), environment=environment))
