"""The fields of Kubernetes' objects that Orbit reads."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Restart
from orbit_api.model.policy import Ratios
from orbit_api.model.running import Portion
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Requirement, Taint, Toleration
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import Resources

Preemption = Literal["PreemptLowerPriority", "Never"]
_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_OrDefault = BeforeValidator(lambda value: value or None)  # To Kubernetes, an empty value is one that is left out.


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class Watched(Part):
    """A part where a misspelt key would change placement unnoticed. `others` are Kubernetes' other keys."""

    model_config = ConfigDict(extra="allow")
    others: ClassVar[str]

    def unknown_keys(self) -> list[str]:
        return [key for key in self.model_extra or () if key not in self.others.split()]


class Owner(Part):
    kind: str = ""
    name: str = ""


class Metadata(Part):
    name: str = ""
    generate_name: str = ""
    namespace: Annotated[str, AfterValidator(lambda name: name or DEFAULT_TEAM)] = DEFAULT_TEAM
    labels: Labels = Labels()
    annotations: dict[str, Any] = {}
    owner_references: list[Owner] = []


class Condition(Part):
    type: str = ""
    status: str | bool = ""

    @property
    def holds(self) -> bool:
        return str(self.status).lower() == "true"


class Object(Part):
    metadata: Metadata


class Requirements(Part):
    model_config = ConfigDict(extra="forbid")
    requests: Resources = Resources()
    limits: Resources = Resources()
    claims: list[Any] = []


class Source(Part):
    """A Secret or a ConfigMap, or one key of it."""

    name: str = ""
    key: str = ""
    optional: bool = False


class ValueSource(Part):
    model_config = ConfigDict(extra="allow")
    secret_key_ref: Source | None = None
    config_map_key_ref: Source | None = None


class Variable(Part):
    name: str
    value: str | None = None
    value_from: ValueSource = ValueSource()


class Variables(Part):
    prefix: str = ""
    secret_ref: Source | None = None
    config_map_ref: Source | None = None


class VolumeMount(Part):
    model_config = ConfigDict(extra="allow")
    name: str = ""
    mount_path: str = ""
    sub_path: str = ""


class KeyToPath(Part):
    key: str = ""
    path: str = ""


class ValuesVolume(Source):
    secret_name: str = ""
    items: list[KeyToPath] = []


class Volume(Part):
    model_config = ConfigDict(extra="allow")
    name: str = ""
    secret: ValuesVolume | None = None
    config_map: ValuesVolume | None = None


class SecurityContext(Part):
    model_config = ConfigDict(extra="allow")
    run_as_user: int | str | None = None
    run_as_group: int | str | None = None


class Port(Part):
    model_config = ConfigDict(extra="allow")
    name: str = ""
    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"


class Action(Part):
    model_config = ConfigDict(extra="allow")
    command: list[str] = []
    port: int | str = 0
    path: str = ""
    scheme: str = "HTTP"


class Probe(Part):
    model_config = ConfigDict(extra="allow")
    exec: Action | None = None
    http_get: Action | None = None
    tcp_socket: Action | None = None
    grpc: Action | None = None
    initial_delay_seconds: int = 0
    period_seconds: int = 10
    timeout_seconds: int = 1
    failure_threshold: int = 3


class Sleep(Part):
    seconds: int = 0


class Hook(Part):
    model_config = ConfigDict(extra="allow")
    sleep: Sleep | None = None
    exec: Action | None = None


class Lifecycle(Part):
    model_config = ConfigDict(extra="allow")
    pre_stop: Hook | None = None


class Container(Watched):
    others = """imagePullPolicy resizePolicy restartPolicyRules stdin stdinOnce terminationMessagePath
        terminationMessagePolicy tty volumeDevices"""
    name: str
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    env: list[Variable] = []
    env_from: list[Variables] = []
    volume_mounts: list[VolumeMount] = []
    security_context: SecurityContext = SecurityContext()
    working_dir: str = ""
    ports: list[Port] = []
    resources: Requirements = Requirements()
    restart_policy: Restart | None = None
    readiness_probe: Probe | None = None
    liveness_probe: Probe | None = None
    startup_probe: Probe | None = None
    lifecycle: Lifecycle = Lifecycle()


class Selector(Part):
    match_labels: Labels = Labels()
    match_expressions: list[Requirement] = []

    def selects(self, labels: Labels) -> bool:
        return self.match_labels.match(labels) and all(each.met_by(labels) for each in self.match_expressions)


class NodeTerm(Part):
    model_config = ConfigDict(extra="forbid")
    match_expressions: list[Requirement] = []
    match_fields: list[Requirement] = []


class NodeTerms(Part):
    node_selector_terms: list[NodeTerm]


class NodeAffinity(Part):
    model_config = ConfigDict(extra="forbid")
    required_during_scheduling_ignored_during_execution: NodeTerms | None = None
    preferred_during_scheduling_ignored_during_execution: list[Any] = []


class PodTerm(Part):
    topology_key: str
    label_selector: Selector | None = None
    namespaces: list[str] = []
    namespace_selector: Selector | None = None
    match_label_keys: list[str] = []
    mismatch_label_keys: list[str] = []

    def selects(self, namespace: str, labels: Labels) -> bool:
        """Whether the term selects the pods of its own template. A namespace's other labels are assumed to match."""
        if self.label_selector is None or not self.label_selector.selects(labels):
            return False
        if labels.keys() & self.mismatch_label_keys:
            return False
        if self.namespace_selector is None:
            return namespace in (self.namespaces or [namespace])
        wanted = self.namespace_selector
        named = wanted.match_labels.get(_NAMESPACE_NAME, namespace) == namespace and all(
            each.met_by({each.key: namespace}) for each in wanted.match_expressions if each.key == _NAMESPACE_NAME
        )
        return named or namespace in self.namespaces

    def reaches_beyond(self, namespace: str) -> bool:
        return self.namespace_selector is not None or bool(set(self.namespaces) - {namespace})


class WeightedPodTerm(Part):
    pod_affinity_term: PodTerm


class PodAntiAffinity(Part):
    model_config = ConfigDict(extra="forbid")
    required_during_scheduling_ignored_during_execution: list[PodTerm] = []
    preferred_during_scheduling_ignored_during_execution: list[WeightedPodTerm] = []


class Affinity(Part):
    model_config = ConfigDict(extra="forbid")
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: dict[str, Any] = {}
    pod_anti_affinity: PodAntiAffinity = PodAntiAffinity()


class TopologySpread(PodTerm):
    max_skew: int
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


def _without_other_keys(value: Any) -> Any:
    """Drops keys such as tolerationSeconds. The enclosing pod keeps unknown keys, but a Toleration cannot hold them."""
    return (
        {k: v for k, v in value.items() if k in Toleration.__slots__ and v != ""} if isinstance(value, dict) else value
    )


class PodSpec(Watched):
    others = """automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks
        ephemeralContainers hostAliases hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets os
        readinessGates serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace
        subdomain"""
    containers: list[Container]
    init_containers: list[Container] = []
    resources: Requirements = Requirements()
    overhead: Resources = Resources()
    restart_policy: Annotated[Restart | None, _OrDefault] = None
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int = 0
    node_name: str = ""
    node_selector: Labels = Labels()
    affinity: Affinity = Affinity()
    tolerations: list[Annotated[Toleration, BeforeValidator(_without_other_keys)]] = []
    topology_spread_constraints: list[TopologySpread] = []
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: Annotated[Preemption | None, _OrDefault] = None
    scheduler_name: str = "default-scheduler"
    scheduling_gates: list[Any] = []
    resource_claims: list[Any] = []
    runtime_class_name: str = ""
    host_network: bool = False
    volumes: list[Volume] = []
    security_context: SecurityContext = SecurityContext()


class Template(Part):
    metadata: Metadata = Metadata()
    spec: PodSpec


class WorkStatus(Part):
    phase: str = ""
    conditions: list[Condition] = []

    @property
    def finished(self) -> bool:
        ended = any(each.type in ("Complete", "Failed") and each.holds for each in self.conditions)
        return ended or self.phase in ("Succeeded", "Failed")


class Pod(Object):
    spec: PodSpec
    status: WorkStatus = WorkStatus()


class RollingUpdate(Part):
    model_config = ConfigDict(extra="allow")
    partition: int = 0
    max_surge: Portion | None = None
    max_unavailable: Portion | None = None


class Strategy(Part):
    model_config = ConfigDict(extra="allow")
    type: str = ""
    rolling_update: RollingUpdate = RollingUpdate()


class WorkloadSpec(Watched):
    others = """completionMode managedBy manualSelector
        maxFailedIndexes ordinals paused persistentVolumeClaimRetentionPolicy podFailurePolicy
        podManagementPolicy podReplacementPolicy revisionHistoryLimit selector serviceName
        successPolicy ttlSecondsAfterFinished"""
    template: Template
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    active_deadline_seconds: int = 0
    min_ready_seconds: int | None = None
    progress_deadline_seconds: int = 600
    strategy: Strategy = Strategy()
    update_strategy: Strategy = Strategy()
    volume_claim_templates: list[Any] = []


class Workload(Object):
    """A Deployment, ReplicaSet, StatefulSet, DaemonSet or Job."""

    spec: WorkloadSpec
    status: WorkStatus = WorkStatus()


class BudgetSelector(Selector):
    """Allows no unknown key: with a misspelt key the selector would be empty, and so select everything."""

    model_config = ConfigDict(extra="forbid")


class BudgetSpec(Part):
    model_config = ConfigDict(extra="forbid")
    selector: BudgetSelector | None = None
    min_available: Portion | None = None
    max_unavailable: Portion | None = None
    unhealthy_pod_eviction_policy: str = ""

    @property
    def guards_anything(self) -> bool:
        return self.selector is not None and bool(self.min_available or self.max_unavailable)


class PodDisruptionBudget(Object):
    spec: BudgetSpec


class NodeSpec(Part):
    unschedulable: bool | None = None
    taints: list[Taint] = []


class NodeStatus(Part):
    capacity: Resources = Resources()
    allocatable: Resources = Resources()
    conditions: list[Condition] = []


class Node(Object):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus


class QuotaSpec(Part):
    model_config = ConfigDict(extra="forbid")
    hard: QuotaAmounts = QuotaAmounts()
    scopes: list[Any] = []
    scope_selector: dict[str, Any] = {}


class ResourceQuota(Object):
    spec: QuotaSpec


class Limit(Part):
    model_config = ConfigDict(extra="forbid")
    type: Literal["Container", "Pod", "PersistentVolumeClaim"]
    min: Resources = Resources()
    max: Resources = Resources()
    default: Resources = Resources()
    default_request: Resources = Resources()
    max_limit_request_ratio: Ratios = Ratios()


class LimitRangeSpec(Part):
    limits: list[Limit]


class LimitRange(Object):
    spec: LimitRangeSpec


class PriorityClass(Object):
    value: int
    global_default: bool = False
    preemption_policy: Preemption = "PreemptLowerPriority"
