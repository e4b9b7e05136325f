import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from orbit_api.v1 import common_pb2 as _common_pb2
from orbit_api.v1 import objects_pb2 as _objects_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Feature(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FEATURE_UNSPECIFIED: _ClassVar[Feature]
    FEATURE_IMAGES: _ClassVar[Feature]
    FEATURE_OPTIONAL_IMAGES: _ClassVar[Feature]
    FEATURE_PLAIN_COMMANDS: _ClassVar[Feature]
    FEATURE_FILES: _ClassVar[Feature]
    FEATURE_GANGS: _ClassVar[Feature]
    FEATURE_GPU_SHARES: _ClassVar[Feature]
    FEATURE_SERVICES: _ClassVar[Feature]
FEATURE_UNSPECIFIED: Feature
FEATURE_IMAGES: Feature
FEATURE_OPTIONAL_IMAGES: Feature
FEATURE_PLAIN_COMMANDS: Feature
FEATURE_FILES: Feature
FEATURE_GANGS: Feature
FEATURE_GPU_SHARES: Feature
FEATURE_SERVICES: Feature

class Summary(_message.Message):
    __slots__ = ("name", "id", "epoch", "sequence", "address", "health", "capacity", "used", "node_count", "mission_count", "labels", "free_shapes", "empty_shapes", "node_classes", "omitted_labels", "quotas", "pending", "settled_intents", "health_reason", "retired", "standbys", "waits", "label_table", "pools", "limit_ranges", "whole_gpus_only", "tolerates_extended_resources", "context", "takes_work_by", "version", "page_url", "cannot_run")
    class CapacityEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class UsedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class PendingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    NODE_COUNT_FIELD_NUMBER: _ClassVar[int]
    MISSION_COUNT_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    FREE_SHAPES_FIELD_NUMBER: _ClassVar[int]
    EMPTY_SHAPES_FIELD_NUMBER: _ClassVar[int]
    NODE_CLASSES_FIELD_NUMBER: _ClassVar[int]
    OMITTED_LABELS_FIELD_NUMBER: _ClassVar[int]
    QUOTAS_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    SETTLED_INTENTS_FIELD_NUMBER: _ClassVar[int]
    HEALTH_REASON_FIELD_NUMBER: _ClassVar[int]
    RETIRED_FIELD_NUMBER: _ClassVar[int]
    STANDBYS_FIELD_NUMBER: _ClassVar[int]
    WAITS_FIELD_NUMBER: _ClassVar[int]
    LABEL_TABLE_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    LIMIT_RANGES_FIELD_NUMBER: _ClassVar[int]
    WHOLE_GPUS_ONLY_FIELD_NUMBER: _ClassVar[int]
    TOLERATES_EXTENDED_RESOURCES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    TAKES_WORK_BY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PAGE_URL_FIELD_NUMBER: _ClassVar[int]
    CANNOT_RUN_FIELD_NUMBER: _ClassVar[int]
    name: str
    id: str
    epoch: int
    sequence: int
    address: str
    health: _common_pb2.Health
    capacity: _containers.ScalarMap[str, str]
    used: _containers.ScalarMap[str, str]
    node_count: int
    mission_count: int
    labels: _containers.ScalarMap[str, str]
    free_shapes: _containers.RepeatedCompositeFieldContainer[Shape]
    empty_shapes: _containers.RepeatedCompositeFieldContainer[Shape]
    node_classes: _containers.RepeatedCompositeFieldContainer[NodeClass]
    omitted_labels: _containers.RepeatedScalarFieldContainer[str]
    quotas: _containers.RepeatedCompositeFieldContainer[QuotaRoom]
    pending: _containers.ScalarMap[str, str]
    settled_intents: _containers.RepeatedScalarFieldContainer[str]
    health_reason: str
    retired: bool
    standbys: _containers.RepeatedScalarFieldContainer[str]
    waits: _containers.RepeatedCompositeFieldContainer[_common_pb2.ResourceWait]
    label_table: bytes
    pools: _containers.RepeatedCompositeFieldContainer[Pool]
    limit_ranges: _containers.RepeatedCompositeFieldContainer[TeamRanges]
    whole_gpus_only: bool
    tolerates_extended_resources: bool
    context: str
    takes_work_by: str
    version: str
    page_url: str
    cannot_run: _containers.RepeatedScalarFieldContainer[Feature]
    def __init__(self, name: _Optional[str] = ..., id: _Optional[str] = ..., epoch: _Optional[int] = ..., sequence: _Optional[int] = ..., address: _Optional[str] = ..., health: _Optional[_Union[_common_pb2.Health, str]] = ..., capacity: _Optional[_Mapping[str, str]] = ..., used: _Optional[_Mapping[str, str]] = ..., node_count: _Optional[int] = ..., mission_count: _Optional[int] = ..., labels: _Optional[_Mapping[str, str]] = ..., free_shapes: _Optional[_Iterable[_Union[Shape, _Mapping]]] = ..., empty_shapes: _Optional[_Iterable[_Union[Shape, _Mapping]]] = ..., node_classes: _Optional[_Iterable[_Union[NodeClass, _Mapping]]] = ..., omitted_labels: _Optional[_Iterable[str]] = ..., quotas: _Optional[_Iterable[_Union[QuotaRoom, _Mapping]]] = ..., pending: _Optional[_Mapping[str, str]] = ..., settled_intents: _Optional[_Iterable[str]] = ..., health_reason: _Optional[str] = ..., retired: _Optional[bool] = ..., standbys: _Optional[_Iterable[str]] = ..., waits: _Optional[_Iterable[_Union[_common_pb2.ResourceWait, _Mapping]]] = ..., label_table: _Optional[bytes] = ..., pools: _Optional[_Iterable[_Union[Pool, _Mapping]]] = ..., limit_ranges: _Optional[_Iterable[_Union[TeamRanges, _Mapping]]] = ..., whole_gpus_only: _Optional[bool] = ..., tolerates_extended_resources: _Optional[bool] = ..., context: _Optional[str] = ..., takes_work_by: _Optional[str] = ..., version: _Optional[str] = ..., page_url: _Optional[str] = ..., cannot_run: _Optional[_Iterable[_Union[Feature, str]]] = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ("name", "count", "free", "gpu_model", "labels", "taints")
    class FreeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TAINTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    count: int
    free: _containers.ScalarMap[str, str]
    gpu_model: str
    labels: _containers.ScalarMap[str, str]
    taints: _containers.RepeatedCompositeFieldContainer[_common_pb2.Taint]
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., free: _Optional[_Mapping[str, str]] = ..., gpu_model: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., taints: _Optional[_Iterable[_Union[_common_pb2.Taint, _Mapping]]] = ...) -> None: ...

class TeamRanges(_message.Message):
    __slots__ = ("teams", "ranges")
    TEAMS_FIELD_NUMBER: _ClassVar[int]
    RANGES_FIELD_NUMBER: _ClassVar[int]
    teams: _containers.RepeatedScalarFieldContainer[str]
    ranges: _containers.RepeatedCompositeFieldContainer[_objects_pb2.LimitRange]
    def __init__(self, teams: _Optional[_Iterable[str]] = ..., ranges: _Optional[_Iterable[_Union[_objects_pb2.LimitRange, _Mapping]]] = ...) -> None: ...

class Shape(_message.Message):
    __slots__ = ("count", "free", "gpus_free_milli", "gpu_model", "node_class")
    class FreeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    GPUS_FREE_MILLI_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    NODE_CLASS_FIELD_NUMBER: _ClassVar[int]
    count: int
    free: _containers.ScalarMap[str, str]
    gpus_free_milli: _containers.RepeatedScalarFieldContainer[int]
    gpu_model: str
    node_class: int
    def __init__(self, count: _Optional[int] = ..., free: _Optional[_Mapping[str, str]] = ..., gpus_free_milli: _Optional[_Iterable[int]] = ..., gpu_model: _Optional[str] = ..., node_class: _Optional[int] = ...) -> None: ...

class NodeClass(_message.Message):
    __slots__ = ("labels", "taints")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TAINTS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.ScalarMap[str, str]
    taints: _containers.RepeatedCompositeFieldContainer[_common_pb2.Taint]
    def __init__(self, labels: _Optional[_Mapping[str, str]] = ..., taints: _Optional[_Iterable[_Union[_common_pb2.Taint, _Mapping]]] = ...) -> None: ...

class QuotaRoom(_message.Message):
    __slots__ = ("team", "remaining")
    class RemainingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    team: str
    remaining: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., remaining: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RegisterRequest(_message.Message):
    __slots__ = ("summary", "consumption")
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    CONSUMPTION_FIELD_NUMBER: _ClassVar[int]
    summary: Summary
    consumption: RecordConsumptionRequest
    def __init__(self, summary: _Optional[_Union[Summary, _Mapping]] = ..., consumption: _Optional[_Union[RecordConsumptionRequest, _Mapping]] = ...) -> None: ...

class RegisterResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class TeamAmount(_message.Message):
    __slots__ = ("team", "amount", "beyond_requests")
    class AmountEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class BeyondRequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    BEYOND_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    team: str
    amount: _containers.ScalarMap[str, str]
    beyond_requests: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., amount: _Optional[_Mapping[str, str]] = ..., beyond_requests: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RecordConsumptionRequest(_message.Message):
    __slots__ = ("constellation", "id", "epoch", "sequence", "teams", "namespaces", "arrivals")
    class NamespacesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TEAMS_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    ARRIVALS_FIELD_NUMBER: _ClassVar[int]
    constellation: str
    id: str
    epoch: int
    sequence: int
    teams: _containers.RepeatedCompositeFieldContainer[TeamAmount]
    namespaces: _containers.ScalarMap[str, str]
    arrivals: _containers.RepeatedCompositeFieldContainer[Arrival]
    def __init__(self, constellation: _Optional[str] = ..., id: _Optional[str] = ..., epoch: _Optional[int] = ..., sequence: _Optional[int] = ..., teams: _Optional[_Iterable[_Union[TeamAmount, _Mapping]]] = ..., namespaces: _Optional[_Mapping[str, str]] = ..., arrivals: _Optional[_Iterable[_Union[Arrival, _Mapping]]] = ...) -> None: ...

class Arrival(_message.Message):
    __slots__ = ("namespace", "requests", "intent_id", "count")
    class RequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    INTENT_ID_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    requests: _containers.ScalarMap[str, str]
    intent_id: str
    count: int
    def __init__(self, namespace: _Optional[str] = ..., requests: _Optional[_Mapping[str, str]] = ..., intent_id: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...

class RecordConsumptionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Need(_message.Message):
    __slots__ = ("needs", "replicas", "team", "limits", "node_selector", "node_affinity", "tolerations", "gpu_models", "gpu_devices", "spread", "declared")
    class NeedsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class NodeSelectorEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    NODE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    NODE_AFFINITY_FIELD_NUMBER: _ClassVar[int]
    TOLERATIONS_FIELD_NUMBER: _ClassVar[int]
    GPU_MODELS_FIELD_NUMBER: _ClassVar[int]
    GPU_DEVICES_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    DECLARED_FIELD_NUMBER: _ClassVar[int]
    needs: _containers.ScalarMap[str, str]
    replicas: int
    team: str
    limits: _containers.ScalarMap[str, str]
    node_selector: _containers.ScalarMap[str, str]
    node_affinity: _containers.RepeatedCompositeFieldContainer[_common_pb2.AffinityTerm]
    tolerations: _containers.RepeatedCompositeFieldContainer[_common_pb2.Toleration]
    gpu_models: _containers.RepeatedScalarFieldContainer[str]
    gpu_devices: int
    spread: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Spread]
    declared: _objects_pb2.Module
    def __init__(self, needs: _Optional[_Mapping[str, str]] = ..., replicas: _Optional[int] = ..., team: _Optional[str] = ..., limits: _Optional[_Mapping[str, str]] = ..., node_selector: _Optional[_Mapping[str, str]] = ..., node_affinity: _Optional[_Iterable[_Union[_common_pb2.AffinityTerm, _Mapping]]] = ..., tolerations: _Optional[_Iterable[_Union[_common_pb2.Toleration, _Mapping]]] = ..., gpu_models: _Optional[_Iterable[str]] = ..., gpu_devices: _Optional[int] = ..., spread: _Optional[_Iterable[_Union[_objects_pb2.Spread, _Mapping]]] = ..., declared: _Optional[_Union[_objects_pb2.Module, _Mapping]] = ...) -> None: ...

class PlacementHintRequest(_message.Message):
    __slots__ = ("needs", "replicas", "team", "selector", "intent_id", "limits", "node_selector", "node_affinity", "tolerations", "gpu_models", "gpu_devices", "modules", "explain", "ignore_budget", "spread", "declared", "selector_requirements", "prefer", "movable", "uses")
    class NeedsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SelectorEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class NodeSelectorEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    INTENT_ID_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    NODE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    NODE_AFFINITY_FIELD_NUMBER: _ClassVar[int]
    TOLERATIONS_FIELD_NUMBER: _ClassVar[int]
    GPU_MODELS_FIELD_NUMBER: _ClassVar[int]
    GPU_DEVICES_FIELD_NUMBER: _ClassVar[int]
    MODULES_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    IGNORE_BUDGET_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    DECLARED_FIELD_NUMBER: _ClassVar[int]
    SELECTOR_REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    PREFER_FIELD_NUMBER: _ClassVar[int]
    MOVABLE_FIELD_NUMBER: _ClassVar[int]
    USES_FIELD_NUMBER: _ClassVar[int]
    needs: _containers.ScalarMap[str, str]
    replicas: int
    team: str
    selector: _containers.ScalarMap[str, str]
    intent_id: str
    limits: _containers.ScalarMap[str, str]
    node_selector: _containers.ScalarMap[str, str]
    node_affinity: _containers.RepeatedCompositeFieldContainer[_common_pb2.AffinityTerm]
    tolerations: _containers.RepeatedCompositeFieldContainer[_common_pb2.Toleration]
    gpu_models: _containers.RepeatedScalarFieldContainer[str]
    gpu_devices: int
    modules: _containers.RepeatedCompositeFieldContainer[Need]
    explain: bool
    ignore_budget: bool
    spread: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Spread]
    declared: _objects_pb2.Module
    selector_requirements: _containers.RepeatedCompositeFieldContainer[_common_pb2.Requirement]
    prefer: _containers.RepeatedCompositeFieldContainer[_common_pb2.Requirement]
    movable: bool
    uses: _containers.RepeatedScalarFieldContainer[Feature]
    def __init__(self, needs: _Optional[_Mapping[str, str]] = ..., replicas: _Optional[int] = ..., team: _Optional[str] = ..., selector: _Optional[_Mapping[str, str]] = ..., intent_id: _Optional[str] = ..., limits: _Optional[_Mapping[str, str]] = ..., node_selector: _Optional[_Mapping[str, str]] = ..., node_affinity: _Optional[_Iterable[_Union[_common_pb2.AffinityTerm, _Mapping]]] = ..., tolerations: _Optional[_Iterable[_Union[_common_pb2.Toleration, _Mapping]]] = ..., gpu_models: _Optional[_Iterable[str]] = ..., gpu_devices: _Optional[int] = ..., modules: _Optional[_Iterable[_Union[Need, _Mapping]]] = ..., explain: _Optional[bool] = ..., ignore_budget: _Optional[bool] = ..., spread: _Optional[_Iterable[_Union[_objects_pb2.Spread, _Mapping]]] = ..., declared: _Optional[_Union[_objects_pb2.Module, _Mapping]] = ..., selector_requirements: _Optional[_Iterable[_Union[_common_pb2.Requirement, _Mapping]]] = ..., prefer: _Optional[_Iterable[_Union[_common_pb2.Requirement, _Mapping]]] = ..., movable: _Optional[bool] = ..., uses: _Optional[_Iterable[_Union[Feature, str]]] = ...) -> None: ...

class Hint(_message.Message):
    __slots__ = ("constellation", "score", "reason", "address", "age", "context", "nodes_must_start")
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    NODES_MUST_START_FIELD_NUMBER: _ClassVar[int]
    constellation: str
    score: float
    reason: str
    address: str
    age: _duration_pb2.Duration
    context: str
    nodes_must_start: bool
    def __init__(self, constellation: _Optional[str] = ..., score: _Optional[float] = ..., reason: _Optional[str] = ..., address: _Optional[str] = ..., age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., context: _Optional[str] = ..., nodes_must_start: _Optional[bool] = ...) -> None: ...

class Rejection(_message.Message):
    __slots__ = ("reason", "count", "nearest_miss", "omitted_label", "reason_code")
    REASON_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    NEAREST_MISS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_LABEL_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    count: int
    nearest_miss: str
    omitted_label: str
    reason_code: _reasons_pb2.Reason
    def __init__(self, reason: _Optional[str] = ..., count: _Optional[int] = ..., nearest_miss: _Optional[str] = ..., omitted_label: _Optional[str] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class PlacementHintResponse(_message.Message):
    __slots__ = ("hint", "alternatives", "rejections", "warming_up", "over_budget", "queues")
    HINT_FIELD_NUMBER: _ClassVar[int]
    ALTERNATIVES_FIELD_NUMBER: _ClassVar[int]
    REJECTIONS_FIELD_NUMBER: _ClassVar[int]
    WARMING_UP_FIELD_NUMBER: _ClassVar[int]
    OVER_BUDGET_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    hint: Hint
    alternatives: _containers.RepeatedCompositeFieldContainer[Hint]
    rejections: _containers.RepeatedCompositeFieldContainer[Rejection]
    warming_up: bool
    over_budget: bool
    queues: _containers.RepeatedCompositeFieldContainer[Hint]
    def __init__(self, hint: _Optional[_Union[Hint, _Mapping]] = ..., alternatives: _Optional[_Iterable[_Union[Hint, _Mapping]]] = ..., rejections: _Optional[_Iterable[_Union[Rejection, _Mapping]]] = ..., warming_up: _Optional[bool] = ..., over_budget: _Optional[bool] = ..., queues: _Optional[_Iterable[_Union[Hint, _Mapping]]] = ...) -> None: ...

class ListConstellationsRequest(_message.Message):
    __slots__ = ("page_token", "brief")
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    page_token: str
    brief: bool
    def __init__(self, page_token: _Optional[str] = ..., brief: _Optional[bool] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("summary", "health", "age")
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    summary: Summary
    health: _common_pb2.Health
    age: _duration_pb2.Duration
    def __init__(self, summary: _Optional[_Union[Summary, _Mapping]] = ..., health: _Optional[_Union[_common_pb2.Health, str]] = ..., age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ListConstellationsResponse(_message.Message):
    __slots__ = ("constellations", "next_page_token", "warming_up", "version", "missing")
    CONSTELLATIONS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    WARMING_UP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    constellations: _containers.RepeatedCompositeFieldContainer[Member]
    next_page_token: str
    warming_up: bool
    version: str
    missing: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, constellations: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., warming_up: _Optional[bool] = ..., version: _Optional[str] = ..., missing: _Optional[_Iterable[str]] = ...) -> None: ...

class GetConsumptionRequest(_message.Message):
    __slots__ = ("team", "page_token", "with_idle")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    WITH_IDLE_FIELD_NUMBER: _ClassVar[int]
    team: str
    page_token: str
    with_idle: bool
    def __init__(self, team: _Optional[str] = ..., page_token: _Optional[str] = ..., with_idle: _Optional[bool] = ...) -> None: ...

class Share(_message.Message):
    __slots__ = ("constellation", "amount", "stale")
    class AmountEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    constellation: str
    amount: _containers.ScalarMap[str, str]
    stale: bool
    def __init__(self, constellation: _Optional[str] = ..., amount: _Optional[_Mapping[str, str]] = ..., stale: _Optional[bool] = ...) -> None: ...

class TeamConsumption(_message.Message):
    __slots__ = ("team", "amount", "budget", "over_budget", "constellations")
    class AmountEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class BudgetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    OVER_BUDGET_FIELD_NUMBER: _ClassVar[int]
    CONSTELLATIONS_FIELD_NUMBER: _ClassVar[int]
    team: str
    amount: _containers.ScalarMap[str, str]
    budget: _containers.ScalarMap[str, str]
    over_budget: bool
    constellations: _containers.RepeatedCompositeFieldContainer[Share]
    def __init__(self, team: _Optional[str] = ..., amount: _Optional[_Mapping[str, str]] = ..., budget: _Optional[_Mapping[str, str]] = ..., over_budget: _Optional[bool] = ..., constellations: _Optional[_Iterable[_Union[Share, _Mapping]]] = ...) -> None: ...

class GetConsumptionResponse(_message.Message):
    __slots__ = ("teams", "next_page_token")
    TEAMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    teams: _containers.RepeatedCompositeFieldContainer[TeamConsumption]
    next_page_token: str
    def __init__(self, teams: _Optional[_Iterable[_Union[TeamConsumption, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...
