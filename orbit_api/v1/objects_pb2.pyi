import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from orbit_api.v1 import common_pb2 as _common_pb2
from orbit_api.v1 import history_pb2 as _history_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    KIND_UNSPECIFIED: _ClassVar[Kind]
    KIND_NODE: _ClassVar[Kind]
    KIND_QUOTA: _ClassVar[Kind]
    KIND_LIMIT_RANGE: _ClassVar[Kind]
    KIND_PRIORITY_CLASS: _ClassVar[Kind]
    KIND_MISSION: _ClassVar[Kind]
    KIND_CAPSULE: _ClassVar[Kind]
    KIND_AUTOSCALER: _ClassVar[Kind]
    KIND_FAIR_SHARE: _ClassVar[Kind]
    KIND_SECRET: _ClassVar[Kind]
    KIND_CONFIG_MAP: _ClassVar[Kind]
    KIND_DISRUPTION_BUDGET: _ClassVar[Kind]
    KIND_DOWNTIME: _ClassVar[Kind]

class Restart(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RESTART_UNSPECIFIED: _ClassVar[Restart]
    RESTART_ALWAYS: _ClassVar[Restart]
    RESTART_ON_FAILURE: _ClassVar[Restart]
    RESTART_NEVER: _ClassVar[Restart]

class Milestone(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MILESTONE_UNSPECIFIED: _ClassVar[Milestone]
    MILESTONE_STARTED: _ClassVar[Milestone]
    MILESTONE_SUCCEEDED: _ClassVar[Milestone]
    MILESTONE_FAILED: _ClassVar[Milestone]
    MILESTONE_ENDED: _ClassVar[Milestone]
    MILESTONE_EACH_TASK: _ClassVar[Milestone]

class NoticeEvent(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NOTICE_EVENT_UNSPECIFIED: _ClassVar[NoticeEvent]
    NOTICE_EVENT_START: _ClassVar[NoticeEvent]
    NOTICE_EVENT_END: _ClassVar[NoticeEvent]
    NOTICE_EVENT_FAIL: _ClassVar[NoticeEvent]
    NOTICE_EVENT_REQUEUE: _ClassVar[NoticeEvent]
    NOTICE_EVENT_TIME_LIMIT: _ClassVar[NoticeEvent]

class Overlap(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OVERLAP_UNSPECIFIED: _ClassVar[Overlap]
    OVERLAP_ALLOW: _ClassVar[Overlap]
    OVERLAP_FORBID: _ClassVar[Overlap]
    OVERLAP_REPLACE: _ClassVar[Overlap]

class Select(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SELECT_UNSPECIFIED: _ClassVar[Select]
    SELECT_MAX: _ClassVar[Select]
    SELECT_MIN: _ClassVar[Select]
    SELECT_DISABLED: _ClassVar[Select]

class HandoverStage(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HANDOVER_STAGE_UNSPECIFIED: _ClassVar[HandoverStage]
    HANDOVER_STAGE_FROZEN: _ClassVar[HandoverStage]
    HANDOVER_STAGE_WON: _ClassVar[HandoverStage]
    HANDOVER_STAGE_ARRIVING: _ClassVar[HandoverStage]

class CapsuleState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CAPSULE_STATE_UNSPECIFIED: _ClassVar[CapsuleState]
    CAPSULE_STATE_PENDING: _ClassVar[CapsuleState]
    CAPSULE_STATE_PLACED: _ClassVar[CapsuleState]
    CAPSULE_STATE_RUNNING: _ClassVar[CapsuleState]
    CAPSULE_STATE_SUCCEEDED: _ClassVar[CapsuleState]
    CAPSULE_STATE_FAILED: _ClassVar[CapsuleState]
    CAPSULE_STATE_STOPPING: _ClassVar[CapsuleState]

class Qos(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    QOS_UNSPECIFIED: _ClassVar[Qos]
    QOS_GUARANTEED: _ClassVar[Qos]
    QOS_BURSTABLE: _ClassVar[Qos]
    QOS_BEST_EFFORT: _ClassVar[Qos]

class Effect(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EFFECT_UNSPECIFIED: _ClassVar[Effect]
    EFFECT_CREATED: _ClassVar[Effect]
    EFFECT_CHANGED: _ClassVar[Effect]
    EFFECT_UNCHANGED: _ClassVar[Effect]
    EFFECT_DELETED: _ClassVar[Effect]
    EFFECT_REFUSED: _ClassVar[Effect]

class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CAUSE_UNSPECIFIED: _ClassVar[Cause]
    CAUSE_OVER_QUOTA: _ClassVar[Cause]
    CAUSE_LIMIT_RANGE: _ClassVar[Cause]
    CAUSE_NOT_FOUND: _ClassVar[Cause]
    CAUSE_CONFLICT: _ClassVar[Cause]
    CAUSE_NO_ROOM: _ClassVar[Cause]
    CAUSE_NEVER_FITS: _ClassVar[Cause]
    CAUSE_LEDGER_FULL: _ClassVar[Cause]
KIND_UNSPECIFIED: Kind
KIND_NODE: Kind
KIND_QUOTA: Kind
KIND_LIMIT_RANGE: Kind
KIND_PRIORITY_CLASS: Kind
KIND_MISSION: Kind
KIND_CAPSULE: Kind
KIND_AUTOSCALER: Kind
KIND_FAIR_SHARE: Kind
KIND_SECRET: Kind
KIND_CONFIG_MAP: Kind
KIND_DISRUPTION_BUDGET: Kind
KIND_DOWNTIME: Kind
RESTART_UNSPECIFIED: Restart
RESTART_ALWAYS: Restart
RESTART_ON_FAILURE: Restart
RESTART_NEVER: Restart
MILESTONE_UNSPECIFIED: Milestone
MILESTONE_STARTED: Milestone
MILESTONE_SUCCEEDED: Milestone
MILESTONE_FAILED: Milestone
MILESTONE_ENDED: Milestone
MILESTONE_EACH_TASK: Milestone
NOTICE_EVENT_UNSPECIFIED: NoticeEvent
NOTICE_EVENT_START: NoticeEvent
NOTICE_EVENT_END: NoticeEvent
NOTICE_EVENT_FAIL: NoticeEvent
NOTICE_EVENT_REQUEUE: NoticeEvent
NOTICE_EVENT_TIME_LIMIT: NoticeEvent
OVERLAP_UNSPECIFIED: Overlap
OVERLAP_ALLOW: Overlap
OVERLAP_FORBID: Overlap
OVERLAP_REPLACE: Overlap
SELECT_UNSPECIFIED: Select
SELECT_MAX: Select
SELECT_MIN: Select
SELECT_DISABLED: Select
HANDOVER_STAGE_UNSPECIFIED: HandoverStage
HANDOVER_STAGE_FROZEN: HandoverStage
HANDOVER_STAGE_WON: HandoverStage
HANDOVER_STAGE_ARRIVING: HandoverStage
CAPSULE_STATE_UNSPECIFIED: CapsuleState
CAPSULE_STATE_PENDING: CapsuleState
CAPSULE_STATE_PLACED: CapsuleState
CAPSULE_STATE_RUNNING: CapsuleState
CAPSULE_STATE_SUCCEEDED: CapsuleState
CAPSULE_STATE_FAILED: CapsuleState
CAPSULE_STATE_STOPPING: CapsuleState
QOS_UNSPECIFIED: Qos
QOS_GUARANTEED: Qos
QOS_BURSTABLE: Qos
QOS_BEST_EFFORT: Qos
EFFECT_UNSPECIFIED: Effect
EFFECT_CREATED: Effect
EFFECT_CHANGED: Effect
EFFECT_UNCHANGED: Effect
EFFECT_DELETED: Effect
EFFECT_REFUSED: Effect
CAUSE_UNSPECIFIED: Cause
CAUSE_OVER_QUOTA: Cause
CAUSE_LIMIT_RANGE: Cause
CAUSE_NOT_FOUND: Cause
CAUSE_CONFLICT: Cause
CAUSE_NO_ROOM: Cause
CAUSE_NEVER_FITS: Cause
CAUSE_LEDGER_FULL: Cause

class Ref(_message.Message):
    __slots__ = ("kind", "name", "team")
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    kind: Kind
    name: str
    team: str
    def __init__(self, kind: _Optional[_Union[Kind, str]] = ..., name: _Optional[str] = ..., team: _Optional[str] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("name", "capacity", "daemon_reserved", "system_reserved", "eviction_threshold", "gpu_model", "labels", "taints", "cordoned", "ready", "agent", "abilities", "address", "draining", "agent_version", "agent_protocol", "restored_at", "cordon_reason", "health_fault", "set_aside", "downtime", "failed_gpus", "account")
    class CapacityEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class DaemonReservedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SystemReservedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class EvictionThresholdEntry(_message.Message):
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
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    DAEMON_RESERVED_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_RESERVED_FIELD_NUMBER: _ClassVar[int]
    EVICTION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TAINTS_FIELD_NUMBER: _ClassVar[int]
    CORDONED_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    ABILITIES_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    AGENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    AGENT_PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    RESTORED_AT_FIELD_NUMBER: _ClassVar[int]
    CORDON_REASON_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FAULT_FIELD_NUMBER: _ClassVar[int]
    SET_ASIDE_FIELD_NUMBER: _ClassVar[int]
    DOWNTIME_FIELD_NUMBER: _ClassVar[int]
    FAILED_GPUS_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    name: str
    capacity: _containers.ScalarMap[str, str]
    daemon_reserved: _containers.ScalarMap[str, str]
    system_reserved: _containers.ScalarMap[str, str]
    eviction_threshold: _containers.ScalarMap[str, str]
    gpu_model: str
    labels: _containers.ScalarMap[str, str]
    taints: _containers.RepeatedCompositeFieldContainer[_common_pb2.Taint]
    cordoned: bool
    ready: bool
    agent: str
    abilities: _containers.RepeatedScalarFieldContainer[str]
    address: str
    draining: bool
    agent_version: str
    agent_protocol: int
    restored_at: int
    cordon_reason: str
    health_fault: str
    set_aside: str
    downtime: str
    failed_gpus: _containers.RepeatedScalarFieldContainer[int]
    account: str
    def __init__(self, name: _Optional[str] = ..., capacity: _Optional[_Mapping[str, str]] = ..., daemon_reserved: _Optional[_Mapping[str, str]] = ..., system_reserved: _Optional[_Mapping[str, str]] = ..., eviction_threshold: _Optional[_Mapping[str, str]] = ..., gpu_model: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., taints: _Optional[_Iterable[_Union[_common_pb2.Taint, _Mapping]]] = ..., cordoned: _Optional[bool] = ..., ready: _Optional[bool] = ..., agent: _Optional[str] = ..., abilities: _Optional[_Iterable[str]] = ..., address: _Optional[str] = ..., draining: _Optional[bool] = ..., agent_version: _Optional[str] = ..., agent_protocol: _Optional[int] = ..., restored_at: _Optional[int] = ..., cordon_reason: _Optional[str] = ..., health_fault: _Optional[str] = ..., set_aside: _Optional[str] = ..., downtime: _Optional[str] = ..., failed_gpus: _Optional[_Iterable[int]] = ..., account: _Optional[str] = ...) -> None: ...

class Quota(_message.Message):
    __slots__ = ("team", "name", "hard")
    class HardEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    HARD_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    hard: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., hard: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Bounds(_message.Message):
    __slots__ = ("min", "max", "max_ratio")
    class MinEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MaxEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MaxRatioEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MAX_RATIO_FIELD_NUMBER: _ClassVar[int]
    min: _containers.ScalarMap[str, str]
    max: _containers.ScalarMap[str, str]
    max_ratio: _containers.ScalarMap[str, str]
    def __init__(self, min: _Optional[_Mapping[str, str]] = ..., max: _Optional[_Mapping[str, str]] = ..., max_ratio: _Optional[_Mapping[str, str]] = ...) -> None: ...

class LimitRange(_message.Message):
    __slots__ = ("team", "name", "default_requests", "default_limits", "payload", "capsule", "default_time_limit_s", "max_time_limit_s")
    class DefaultRequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class DefaultLimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_LIMITS_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    CAPSULE_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_TIME_LIMIT_S_FIELD_NUMBER: _ClassVar[int]
    MAX_TIME_LIMIT_S_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    default_requests: _containers.ScalarMap[str, str]
    default_limits: _containers.ScalarMap[str, str]
    payload: Bounds
    capsule: Bounds
    default_time_limit_s: float
    max_time_limit_s: float
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., default_requests: _Optional[_Mapping[str, str]] = ..., default_limits: _Optional[_Mapping[str, str]] = ..., payload: _Optional[_Union[Bounds, _Mapping]] = ..., capsule: _Optional[_Union[Bounds, _Mapping]] = ..., default_time_limit_s: _Optional[float] = ..., max_time_limit_s: _Optional[float] = ...) -> None: ...

class FairShare(_message.Message):
    __slots__ = ("team", "name", "weight", "guaranteed", "most", "most_per_user")
    class GuaranteedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MostEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MostPerUserEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    GUARANTEED_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    MOST_PER_USER_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    weight: float
    guaranteed: _containers.ScalarMap[str, str]
    most: _containers.ScalarMap[str, str]
    most_per_user: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., weight: _Optional[float] = ..., guaranteed: _Optional[_Mapping[str, str]] = ..., most: _Optional[_Mapping[str, str]] = ..., most_per_user: _Optional[_Mapping[str, str]] = ...) -> None: ...

class TeamUse(_message.Message):
    __slots__ = ("team", "used_s", "at_s")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USED_S_FIELD_NUMBER: _ClassVar[int]
    AT_S_FIELD_NUMBER: _ClassVar[int]
    team: str
    used_s: float
    at_s: float
    def __init__(self, team: _Optional[str] = ..., used_s: _Optional[float] = ..., at_s: _Optional[float] = ...) -> None: ...

class PriorityClass(_message.Message):
    __slots__ = ("name", "value", "global_default", "preempts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_DEFAULT_FIELD_NUMBER: _ClassVar[int]
    PREEMPTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: int
    global_default: bool
    preempts: bool
    def __init__(self, name: _Optional[str] = ..., value: _Optional[int] = ..., global_default: _Optional[bool] = ..., preempts: _Optional[bool] = ...) -> None: ...

class Secret(_message.Message):
    __slots__ = ("team", "name", "data", "sealed_by")
    class DataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SEALED_BY_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    data: _containers.ScalarMap[str, bytes]
    sealed_by: str
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., data: _Optional[_Mapping[str, bytes]] = ..., sealed_by: _Optional[str] = ...) -> None: ...

class ConfigMap(_message.Message):
    __slots__ = ("team", "name", "data")
    class DataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    data: _containers.ScalarMap[str, bytes]
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., data: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class EnvSource(_message.Message):
    __slots__ = ("secret", "config_map", "key", "optional", "name")
    SECRET_FIELD_NUMBER: _ClassVar[int]
    CONFIG_MAP_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    secret: str
    config_map: str
    key: str
    optional: bool
    name: str
    def __init__(self, secret: _Optional[str] = ..., config_map: _Optional[str] = ..., key: _Optional[str] = ..., optional: _Optional[bool] = ..., name: _Optional[str] = ...) -> None: ...

class Mount(_message.Message):
    __slots__ = ("secret", "config_map", "key", "optional", "path")
    SECRET_FIELD_NUMBER: _ClassVar[int]
    CONFIG_MAP_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    secret: str
    config_map: str
    key: str
    optional: bool
    path: str
    def __init__(self, secret: _Optional[str] = ..., config_map: _Optional[str] = ..., key: _Optional[str] = ..., optional: _Optional[bool] = ..., path: _Optional[str] = ...) -> None: ...

class Port(_message.Message):
    __slots__ = ("name", "number")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    name: str
    number: int
    def __init__(self, name: _Optional[str] = ..., number: _Optional[int] = ...) -> None: ...

class Probe(_message.Message):
    __slots__ = ("command", "port", "path", "initial_delay_s", "period_s", "timeout_s", "failures", "port_name")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    INITIAL_DELAY_S_FIELD_NUMBER: _ClassVar[int]
    PERIOD_S_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    PORT_NAME_FIELD_NUMBER: _ClassVar[int]
    command: _containers.RepeatedScalarFieldContainer[str]
    port: int
    path: str
    initial_delay_s: float
    period_s: float
    timeout_s: float
    failures: int
    port_name: str
    def __init__(self, command: _Optional[_Iterable[str]] = ..., port: _Optional[int] = ..., path: _Optional[str] = ..., initial_delay_s: _Optional[float] = ..., period_s: _Optional[float] = ..., timeout_s: _Optional[float] = ..., failures: _Optional[int] = ..., port_name: _Optional[str] = ...) -> None: ...

class Streams(_message.Message):
    __slots__ = ("input", "output", "error", "append")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    input: str
    output: str
    error: str
    append: bool
    def __init__(self, input: _Optional[str] = ..., output: _Optional[str] = ..., error: _Optional[str] = ..., append: _Optional[bool] = ...) -> None: ...

class Payload(_message.Message):
    __slots__ = ("name", "requests", "limits", "image", "command", "env", "working_dir", "sidecar", "readiness", "args", "needs_image", "env_from", "mounts", "stdin", "tty", "run_as", "ports", "container_ports", "liveness", "startup", "default_cpu", "expands", "script", "streams", "umask")
    class RequestsEntry(_message.Message):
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
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    WORKING_DIR_FIELD_NUMBER: _ClassVar[int]
    SIDECAR_FIELD_NUMBER: _ClassVar[int]
    READINESS_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    NEEDS_IMAGE_FIELD_NUMBER: _ClassVar[int]
    ENV_FROM_FIELD_NUMBER: _ClassVar[int]
    MOUNTS_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    TTY_FIELD_NUMBER: _ClassVar[int]
    RUN_AS_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_PORTS_FIELD_NUMBER: _ClassVar[int]
    LIVENESS_FIELD_NUMBER: _ClassVar[int]
    STARTUP_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_CPU_FIELD_NUMBER: _ClassVar[int]
    EXPANDS_FIELD_NUMBER: _ClassVar[int]
    SCRIPT_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    UMASK_FIELD_NUMBER: _ClassVar[int]
    name: str
    requests: _containers.ScalarMap[str, str]
    limits: _containers.ScalarMap[str, str]
    image: str
    command: _containers.RepeatedScalarFieldContainer[str]
    env: _containers.ScalarMap[str, str]
    working_dir: str
    sidecar: bool
    readiness: Probe
    args: _containers.RepeatedScalarFieldContainer[str]
    needs_image: bool
    env_from: _containers.RepeatedCompositeFieldContainer[EnvSource]
    mounts: _containers.RepeatedCompositeFieldContainer[Mount]
    stdin: bool
    tty: bool
    run_as: str
    ports: _containers.RepeatedCompositeFieldContainer[Port]
    container_ports: _containers.RepeatedCompositeFieldContainer[Port]
    liveness: Probe
    startup: Probe
    default_cpu: bool
    expands: bool
    script: bytes
    streams: Streams
    umask: int
    def __init__(self, name: _Optional[str] = ..., requests: _Optional[_Mapping[str, str]] = ..., limits: _Optional[_Mapping[str, str]] = ..., image: _Optional[str] = ..., command: _Optional[_Iterable[str]] = ..., env: _Optional[_Mapping[str, str]] = ..., working_dir: _Optional[str] = ..., sidecar: _Optional[bool] = ..., readiness: _Optional[_Union[Probe, _Mapping]] = ..., args: _Optional[_Iterable[str]] = ..., needs_image: _Optional[bool] = ..., env_from: _Optional[_Iterable[_Union[EnvSource, _Mapping]]] = ..., mounts: _Optional[_Iterable[_Union[Mount, _Mapping]]] = ..., stdin: _Optional[bool] = ..., tty: _Optional[bool] = ..., run_as: _Optional[str] = ..., ports: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., container_ports: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., liveness: _Optional[_Union[Probe, _Mapping]] = ..., startup: _Optional[_Union[Probe, _Mapping]] = ..., default_cpu: _Optional[bool] = ..., expands: _Optional[bool] = ..., script: _Optional[bytes] = ..., streams: _Optional[_Union[Streams, _Mapping]] = ..., umask: _Optional[int] = ...) -> None: ...

class Spread(_message.Message):
    __slots__ = ("key", "max_skew", "at_most", "required", "per_revision")
    KEY_FIELD_NUMBER: _ClassVar[int]
    MAX_SKEW_FIELD_NUMBER: _ClassVar[int]
    AT_MOST_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    PER_REVISION_FIELD_NUMBER: _ClassVar[int]
    key: str
    max_skew: int
    at_most: int
    required: bool
    per_revision: bool
    def __init__(self, key: _Optional[str] = ..., max_skew: _Optional[int] = ..., at_most: _Optional[int] = ..., required: _Optional[bool] = ..., per_revision: _Optional[bool] = ...) -> None: ...

class Rollout(_message.Message):
    __slots__ = ("max_surge", "max_unavailable", "min_ready_s", "progress_deadline_s", "in_place")
    MAX_SURGE_FIELD_NUMBER: _ClassVar[int]
    MAX_UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    MIN_READY_S_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_DEADLINE_S_FIELD_NUMBER: _ClassVar[int]
    IN_PLACE_FIELD_NUMBER: _ClassVar[int]
    max_surge: str
    max_unavailable: str
    min_ready_s: float
    progress_deadline_s: float
    in_place: bool
    def __init__(self, max_surge: _Optional[str] = ..., max_unavailable: _Optional[str] = ..., min_ready_s: _Optional[float] = ..., progress_deadline_s: _Optional[float] = ..., in_place: _Optional[bool] = ...) -> None: ...

class DisruptionBudget(_message.Message):
    __slots__ = ("team", "name", "mission", "selector", "every_service", "min_available", "max_unavailable")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    EVERY_SERVICE_FIELD_NUMBER: _ClassVar[int]
    MIN_AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    MAX_UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    mission: str
    selector: _containers.RepeatedCompositeFieldContainer[_common_pb2.Requirement]
    every_service: bool
    min_available: str
    max_unavailable: str
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., mission: _Optional[str] = ..., selector: _Optional[_Iterable[_Union[_common_pb2.Requirement, _Mapping]]] = ..., every_service: _Optional[bool] = ..., min_available: _Optional[str] = ..., max_unavailable: _Optional[str] = ...) -> None: ...

class WarningSignal(_message.Message):
    __slots__ = ("signal", "before_s", "to_steps")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    BEFORE_S_FIELD_NUMBER: _ClassVar[int]
    TO_STEPS_FIELD_NUMBER: _ClassVar[int]
    signal: str
    before_s: float
    to_steps: bool
    def __init__(self, signal: _Optional[str] = ..., before_s: _Optional[float] = ..., to_steps: _Optional[bool] = ...) -> None: ...

class Module(_message.Message):
    __slots__ = ("name", "replicas", "requests", "limits", "payloads", "init_payloads", "overhead", "node_selector", "node_affinity", "tolerations", "gpu_models", "gpu_devices", "spread", "per_node", "node_name", "restart", "grace_s", "time_limit_s", "max_restarts", "completions", "rollout", "upload", "downloads", "attached", "array", "array_values", "distributed", "warning", "labels", "annotations", "stop_delay_s", "requeue_if_lost", "from_team", "exclusive", "no_requeue", "account", "allocation", "account_verified", "inherits_environment")
    class RequestsEntry(_message.Message):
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
    class OverheadEntry(_message.Message):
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
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    INIT_PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    OVERHEAD_FIELD_NUMBER: _ClassVar[int]
    NODE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    NODE_AFFINITY_FIELD_NUMBER: _ClassVar[int]
    TOLERATIONS_FIELD_NUMBER: _ClassVar[int]
    GPU_MODELS_FIELD_NUMBER: _ClassVar[int]
    GPU_DEVICES_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    PER_NODE_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    GRACE_S_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_S_FIELD_NUMBER: _ClassVar[int]
    MAX_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    COMPLETIONS_FIELD_NUMBER: _ClassVar[int]
    ROLLOUT_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    DOWNLOADS_FIELD_NUMBER: _ClassVar[int]
    ATTACHED_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    ARRAY_VALUES_FIELD_NUMBER: _ClassVar[int]
    DISTRIBUTED_FIELD_NUMBER: _ClassVar[int]
    WARNING_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    STOP_DELAY_S_FIELD_NUMBER: _ClassVar[int]
    REQUEUE_IF_LOST_FIELD_NUMBER: _ClassVar[int]
    FROM_TEAM_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    NO_REQUEUE_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    ALLOCATION_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_VERIFIED_FIELD_NUMBER: _ClassVar[int]
    INHERITS_ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    replicas: int
    requests: _containers.ScalarMap[str, str]
    limits: _containers.ScalarMap[str, str]
    payloads: _containers.RepeatedCompositeFieldContainer[Payload]
    init_payloads: _containers.RepeatedCompositeFieldContainer[Payload]
    overhead: _containers.ScalarMap[str, str]
    node_selector: _containers.ScalarMap[str, str]
    node_affinity: _containers.RepeatedCompositeFieldContainer[_common_pb2.AffinityTerm]
    tolerations: _containers.RepeatedCompositeFieldContainer[_common_pb2.Toleration]
    gpu_models: _containers.RepeatedScalarFieldContainer[str]
    gpu_devices: int
    spread: _containers.RepeatedCompositeFieldContainer[Spread]
    per_node: bool
    node_name: str
    restart: Restart
    grace_s: float
    time_limit_s: float
    max_restarts: int
    completions: int
    rollout: Rollout
    upload: str
    downloads: _containers.RepeatedScalarFieldContainer[str]
    attached: bool
    array: str
    array_values: _containers.RepeatedScalarFieldContainer[str]
    distributed: bool
    warning: WarningSignal
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    stop_delay_s: float
    requeue_if_lost: bool
    from_team: bool
    exclusive: bool
    no_requeue: bool
    account: str
    allocation: _history_pb2.Allocation
    account_verified: bool
    inherits_environment: bool
    def __init__(self, name: _Optional[str] = ..., replicas: _Optional[int] = ..., requests: _Optional[_Mapping[str, str]] = ..., limits: _Optional[_Mapping[str, str]] = ..., payloads: _Optional[_Iterable[_Union[Payload, _Mapping]]] = ..., init_payloads: _Optional[_Iterable[_Union[Payload, _Mapping]]] = ..., overhead: _Optional[_Mapping[str, str]] = ..., node_selector: _Optional[_Mapping[str, str]] = ..., node_affinity: _Optional[_Iterable[_Union[_common_pb2.AffinityTerm, _Mapping]]] = ..., tolerations: _Optional[_Iterable[_Union[_common_pb2.Toleration, _Mapping]]] = ..., gpu_models: _Optional[_Iterable[str]] = ..., gpu_devices: _Optional[int] = ..., spread: _Optional[_Iterable[_Union[Spread, _Mapping]]] = ..., per_node: _Optional[bool] = ..., node_name: _Optional[str] = ..., restart: _Optional[_Union[Restart, str]] = ..., grace_s: _Optional[float] = ..., time_limit_s: _Optional[float] = ..., max_restarts: _Optional[int] = ..., completions: _Optional[int] = ..., rollout: _Optional[_Union[Rollout, _Mapping]] = ..., upload: _Optional[str] = ..., downloads: _Optional[_Iterable[str]] = ..., attached: _Optional[bool] = ..., array: _Optional[str] = ..., array_values: _Optional[_Iterable[str]] = ..., distributed: _Optional[bool] = ..., warning: _Optional[_Union[WarningSignal, _Mapping]] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ..., stop_delay_s: _Optional[float] = ..., requeue_if_lost: _Optional[bool] = ..., from_team: _Optional[bool] = ..., exclusive: _Optional[bool] = ..., no_requeue: _Optional[bool] = ..., account: _Optional[str] = ..., allocation: _Optional[_Union[_history_pb2.Allocation, _Mapping]] = ..., account_verified: _Optional[bool] = ..., inherits_environment: _Optional[bool] = ...) -> None: ...

class Condition(_message.Message):
    __slots__ = ("mission", "until", "task", "delay_s")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    DELAY_S_FIELD_NUMBER: _ClassVar[int]
    mission: str
    until: Milestone
    task: int
    delay_s: float
    def __init__(self, mission: _Optional[str] = ..., until: _Optional[_Union[Milestone, str]] = ..., task: _Optional[int] = ..., delay_s: _Optional[float] = ...) -> None: ...

class Notify(_message.Message):
    __slots__ = ("events", "to", "each_task")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    EACH_TASK_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedScalarFieldContainer[NoticeEvent]
    to: str
    each_task: bool
    def __init__(self, events: _Optional[_Iterable[_Union[NoticeEvent, str]]] = ..., to: _Optional[str] = ..., each_task: _Optional[bool] = ...) -> None: ...

class PrivateEnvironment(_message.Message):
    __slots__ = ("variables", "data", "sealed_by")
    class VariablesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SEALED_BY_FIELD_NUMBER: _ClassVar[int]
    variables: _containers.ScalarMap[str, str]
    data: bytes
    sealed_by: str
    def __init__(self, variables: _Optional[_Mapping[str, str]] = ..., data: _Optional[bytes] = ..., sealed_by: _Optional[str] = ...) -> None: ...

class JobOptions(_message.Message):
    __slots__ = ("name", "comment", "begin", "conditions", "any_condition", "singleton", "notify", "environment")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    ANY_CONDITION_FIELD_NUMBER: _ClassVar[int]
    SINGLETON_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    comment: str
    begin: _timestamp_pb2.Timestamp
    conditions: _containers.RepeatedCompositeFieldContainer[Condition]
    any_condition: bool
    singleton: bool
    notify: Notify
    environment: PrivateEnvironment
    def __init__(self, name: _Optional[str] = ..., comment: _Optional[str] = ..., begin: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., conditions: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., any_condition: _Optional[bool] = ..., singleton: _Optional[bool] = ..., notify: _Optional[_Union[Notify, _Mapping]] = ..., environment: _Optional[_Union[PrivateEnvironment, _Mapping]] = ...) -> None: ...

class Schedule(_message.Message):
    __slots__ = ("cron", "time_zone", "overlap", "starting_deadline_s", "keep_succeeded", "keep_failed")
    CRON_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    STARTING_DEADLINE_S_FIELD_NUMBER: _ClassVar[int]
    KEEP_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    KEEP_FAILED_FIELD_NUMBER: _ClassVar[int]
    cron: str
    time_zone: str
    overlap: Overlap
    starting_deadline_s: float
    keep_succeeded: int
    keep_failed: int
    def __init__(self, cron: _Optional[str] = ..., time_zone: _Optional[str] = ..., overlap: _Optional[_Union[Overlap, str]] = ..., starting_deadline_s: _Optional[float] = ..., keep_succeeded: _Optional[int] = ..., keep_failed: _Optional[int] = ...) -> None: ...

class Mission(_message.Message):
    __slots__ = ("name", "team", "modules", "priority_class", "priority", "preempts", "gang", "user", "labels", "after", "after_any", "held", "schedule", "waits_for_quota", "movable", "movable_to", "deadline_s", "job")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MODULES_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_CLASS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTS_FIELD_NUMBER: _ClassVar[int]
    GANG_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    AFTER_ANY_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    WAITS_FOR_QUOTA_FIELD_NUMBER: _ClassVar[int]
    MOVABLE_FIELD_NUMBER: _ClassVar[int]
    MOVABLE_TO_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_S_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    name: str
    team: str
    modules: _containers.RepeatedCompositeFieldContainer[Module]
    priority_class: str
    priority: int
    preempts: bool
    gang: bool
    user: str
    labels: _containers.ScalarMap[str, str]
    after: _containers.RepeatedScalarFieldContainer[str]
    after_any: _containers.RepeatedScalarFieldContainer[str]
    held: bool
    schedule: Schedule
    waits_for_quota: bool
    movable: bool
    movable_to: _containers.RepeatedCompositeFieldContainer[_common_pb2.Requirement]
    deadline_s: float
    job: JobOptions
    def __init__(self, name: _Optional[str] = ..., team: _Optional[str] = ..., modules: _Optional[_Iterable[_Union[Module, _Mapping]]] = ..., priority_class: _Optional[str] = ..., priority: _Optional[int] = ..., preempts: _Optional[bool] = ..., gang: _Optional[bool] = ..., user: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., after: _Optional[_Iterable[str]] = ..., after_any: _Optional[_Iterable[str]] = ..., held: _Optional[bool] = ..., schedule: _Optional[_Union[Schedule, _Mapping]] = ..., waits_for_quota: _Optional[bool] = ..., movable: _Optional[bool] = ..., movable_to: _Optional[_Iterable[_Union[_common_pb2.Requirement, _Mapping]]] = ..., deadline_s: _Optional[float] = ..., job: _Optional[_Union[JobOptions, _Mapping]] = ...) -> None: ...

class RateLimit(_message.Message):
    __slots__ = ("change", "period_s")
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    PERIOD_S_FIELD_NUMBER: _ClassVar[int]
    change: str
    period_s: float
    def __init__(self, change: _Optional[str] = ..., period_s: _Optional[float] = ...) -> None: ...

class Pace(_message.Message):
    __slots__ = ("window_s", "tolerance", "limits", "select")
    WINDOW_S_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    SELECT_FIELD_NUMBER: _ClassVar[int]
    window_s: float
    tolerance: float
    limits: _containers.RepeatedCompositeFieldContainer[RateLimit]
    select: Select
    def __init__(self, window_s: _Optional[float] = ..., tolerance: _Optional[float] = ..., limits: _Optional[_Iterable[_Union[RateLimit, _Mapping]]] = ..., select: _Optional[_Union[Select, str]] = ...) -> None: ...

class Autoscaler(_message.Message):
    __slots__ = ("team", "name", "mission", "module", "min_replicas", "max_replicas", "utilization", "average", "tolerance", "up", "down")
    class UtilizationEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class AverageEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    MIN_REPLICAS_FIELD_NUMBER: _ClassVar[int]
    MAX_REPLICAS_FIELD_NUMBER: _ClassVar[int]
    UTILIZATION_FIELD_NUMBER: _ClassVar[int]
    AVERAGE_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    UP_FIELD_NUMBER: _ClassVar[int]
    DOWN_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    mission: str
    module: str
    min_replicas: int
    max_replicas: int
    utilization: _containers.ScalarMap[str, int]
    average: _containers.ScalarMap[str, str]
    tolerance: float
    up: Pace
    down: Pace
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., mission: _Optional[str] = ..., module: _Optional[str] = ..., min_replicas: _Optional[int] = ..., max_replicas: _Optional[int] = ..., utilization: _Optional[_Mapping[str, int]] = ..., average: _Optional[_Mapping[str, str]] = ..., tolerance: _Optional[float] = ..., up: _Optional[_Union[Pace, _Mapping]] = ..., down: _Optional[_Union[Pace, _Mapping]] = ...) -> None: ...

class Revision(_message.Message):
    __slots__ = ("number", "module")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    number: int
    module: Module
    def __init__(self, number: _Optional[int] = ..., module: _Optional[_Union[Module, _Mapping]] = ...) -> None: ...

class ServiceVersion(_message.Message):
    __slots__ = ("number", "modules", "user", "replaced_s")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    MODULES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    REPLACED_S_FIELD_NUMBER: _ClassVar[int]
    number: int
    modules: _containers.RepeatedCompositeFieldContainer[Module]
    user: str
    replaced_s: float
    def __init__(self, number: _Optional[int] = ..., modules: _Optional[_Iterable[_Union[Module, _Mapping]]] = ..., user: _Optional[str] = ..., replaced_s: _Optional[float] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("key", "data")
    KEY_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    key: str
    data: bytes
    def __init__(self, key: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class PrunedTasks(_message.Message):
    __slots__ = ("succeeded", "failed")
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    succeeded: bytes
    failed: bytes
    def __init__(self, succeeded: _Optional[bytes] = ..., failed: _Optional[bytes] = ...) -> None: ...

class AdmittedMission(_message.Message):
    __slots__ = ("mission", "version", "priority", "preempts", "defaulted", "revisions", "outgoing", "submitted_by", "images", "verified_user", "first_version", "deferred", "awaits", "queued_s", "stop_reason", "pruned", "scheduled_s", "scheduled_by", "earlier_users", "may_move", "handover", "may_have_moved", "moved_from", "handover_id", "past_versions", "stop_reason_code", "attempts", "passed_from_s", "passed_to_s", "by_team", "id_offset", "task_ids", "submitted_s", "not_before_s", "service_version")
    class RevisionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ImagesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class EarlierUsersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AttemptsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    MISSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTS_FIELD_NUMBER: _ClassVar[int]
    DEFAULTED_FIELD_NUMBER: _ClassVar[int]
    REVISIONS_FIELD_NUMBER: _ClassVar[int]
    OUTGOING_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_BY_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    VERIFIED_USER_FIELD_NUMBER: _ClassVar[int]
    FIRST_VERSION_FIELD_NUMBER: _ClassVar[int]
    DEFERRED_FIELD_NUMBER: _ClassVar[int]
    AWAITS_FIELD_NUMBER: _ClassVar[int]
    QUEUED_S_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    PRUNED_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_S_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_BY_FIELD_NUMBER: _ClassVar[int]
    EARLIER_USERS_FIELD_NUMBER: _ClassVar[int]
    MAY_MOVE_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_FIELD_NUMBER: _ClassVar[int]
    MAY_HAVE_MOVED_FIELD_NUMBER: _ClassVar[int]
    MOVED_FROM_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_ID_FIELD_NUMBER: _ClassVar[int]
    PAST_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PASSED_FROM_S_FIELD_NUMBER: _ClassVar[int]
    PASSED_TO_S_FIELD_NUMBER: _ClassVar[int]
    BY_TEAM_FIELD_NUMBER: _ClassVar[int]
    ID_OFFSET_FIELD_NUMBER: _ClassVar[int]
    TASK_IDS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_S_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_S_FIELD_NUMBER: _ClassVar[int]
    SERVICE_VERSION_FIELD_NUMBER: _ClassVar[int]
    mission: Mission
    version: int
    priority: int
    preempts: bool
    defaulted: _containers.RepeatedCompositeFieldContainer[Module]
    revisions: _containers.ScalarMap[str, int]
    outgoing: _containers.RepeatedCompositeFieldContainer[Revision]
    submitted_by: str
    images: _containers.ScalarMap[str, str]
    verified_user: str
    first_version: int
    deferred: bool
    awaits: _containers.RepeatedScalarFieldContainer[str]
    queued_s: float
    stop_reason: str
    pruned: PrunedTasks
    scheduled_s: float
    scheduled_by: str
    earlier_users: _containers.ScalarMap[str, str]
    may_move: bool
    handover: Handover
    may_have_moved: bool
    moved_from: str
    handover_id: str
    past_versions: _containers.RepeatedCompositeFieldContainer[ServiceVersion]
    stop_reason_code: _reasons_pb2.Reason
    attempts: _containers.ScalarMap[str, bytes]
    passed_from_s: float
    passed_to_s: float
    by_team: bool
    id_offset: int
    task_ids: int
    submitted_s: float
    not_before_s: float
    service_version: int
    def __init__(self, mission: _Optional[_Union[Mission, _Mapping]] = ..., version: _Optional[int] = ..., priority: _Optional[int] = ..., preempts: _Optional[bool] = ..., defaulted: _Optional[_Iterable[_Union[Module, _Mapping]]] = ..., revisions: _Optional[_Mapping[str, int]] = ..., outgoing: _Optional[_Iterable[_Union[Revision, _Mapping]]] = ..., submitted_by: _Optional[str] = ..., images: _Optional[_Mapping[str, str]] = ..., verified_user: _Optional[str] = ..., first_version: _Optional[int] = ..., deferred: _Optional[bool] = ..., awaits: _Optional[_Iterable[str]] = ..., queued_s: _Optional[float] = ..., stop_reason: _Optional[str] = ..., pruned: _Optional[_Union[PrunedTasks, _Mapping]] = ..., scheduled_s: _Optional[float] = ..., scheduled_by: _Optional[str] = ..., earlier_users: _Optional[_Mapping[str, str]] = ..., may_move: _Optional[bool] = ..., handover: _Optional[_Union[Handover, _Mapping]] = ..., may_have_moved: _Optional[bool] = ..., moved_from: _Optional[str] = ..., handover_id: _Optional[str] = ..., past_versions: _Optional[_Iterable[_Union[ServiceVersion, _Mapping]]] = ..., stop_reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ..., attempts: _Optional[_Mapping[str, bytes]] = ..., passed_from_s: _Optional[float] = ..., passed_to_s: _Optional[float] = ..., by_team: _Optional[bool] = ..., id_offset: _Optional[int] = ..., task_ids: _Optional[int] = ..., submitted_s: _Optional[float] = ..., not_before_s: _Optional[float] = ..., service_version: _Optional[int] = ...) -> None: ...

class IdOffset(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: int
    def __init__(self, value: _Optional[int] = ...) -> None: ...

class Handover(_message.Message):
    __slots__ = ("request_id", "constellation", "ledger_id", "index", "addresses", "doubt", "stage", "copy", "queued_s")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    LEDGER_ID_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    DOUBT_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    QUEUED_S_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    constellation: str
    ledger_id: str
    index: int
    addresses: _containers.RepeatedScalarFieldContainer[str]
    doubt: str
    stage: HandoverStage
    copy: str
    queued_s: float
    def __init__(self, request_id: _Optional[str] = ..., constellation: _Optional[str] = ..., ledger_id: _Optional[str] = ..., index: _Optional[int] = ..., addresses: _Optional[_Iterable[str]] = ..., doubt: _Optional[str] = ..., stage: _Optional[_Union[HandoverStage, str]] = ..., copy: _Optional[str] = ..., queued_s: _Optional[float] = ...) -> None: ...

class MovedMission(_message.Message):
    __slots__ = ("team", "name", "constellation", "addresses", "moved_s")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    MOVED_S_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    constellation: str
    addresses: _containers.RepeatedScalarFieldContainer[str]
    moved_s: float
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., constellation: _Optional[str] = ..., addresses: _Optional[_Iterable[str]] = ..., moved_s: _Optional[float] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("cpu_milli", "memory_bytes", "peak_memory_bytes", "throttled", "sample", "age", "warming_up", "gpu_milli", "gpu_memory_bytes")
    CPU_MILLI_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    THROTTLED_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    WARMING_UP_FIELD_NUMBER: _ClassVar[int]
    GPU_MILLI_FIELD_NUMBER: _ClassVar[int]
    GPU_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    cpu_milli: int
    memory_bytes: int
    peak_memory_bytes: int
    throttled: _duration_pb2.Duration
    sample: int
    age: _duration_pb2.Duration
    warming_up: bool
    gpu_milli: int
    gpu_memory_bytes: int
    def __init__(self, cpu_milli: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., peak_memory_bytes: _Optional[int] = ..., throttled: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., sample: _Optional[int] = ..., age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., warming_up: _Optional[bool] = ..., gpu_milli: _Optional[int] = ..., gpu_memory_bytes: _Optional[int] = ...) -> None: ...

class Execution(_message.Message):
    __slots__ = ("started_at", "finished_at", "exit_code", "restarts", "oom_kills", "ready", "usage", "restarted_after", "peak_cpu_milli", "peak_memory_bytes", "has_warnings", "mean_gpu_milli", "peak_gpu_memory_bytes", "signal", "steps")
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    OOM_KILLS_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    RESTARTED_AFTER_FIELD_NUMBER: _ClassVar[int]
    PEAK_CPU_MILLI_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    HAS_WARNINGS_FIELD_NUMBER: _ClassVar[int]
    MEAN_GPU_MILLI_FIELD_NUMBER: _ClassVar[int]
    PEAK_GPU_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    started_at: _timestamp_pb2.Timestamp
    finished_at: _timestamp_pb2.Timestamp
    exit_code: int
    restarts: int
    oom_kills: int
    ready: bool
    usage: Usage
    restarted_after: str
    peak_cpu_milli: int
    peak_memory_bytes: int
    has_warnings: bool
    mean_gpu_milli: int
    peak_gpu_memory_bytes: int
    signal: int
    steps: _containers.RepeatedCompositeFieldContainer[_history_pb2.Step]
    def __init__(self, started_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., finished_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., exit_code: _Optional[int] = ..., restarts: _Optional[int] = ..., oom_kills: _Optional[int] = ..., ready: _Optional[bool] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ..., restarted_after: _Optional[str] = ..., peak_cpu_milli: _Optional[int] = ..., peak_memory_bytes: _Optional[int] = ..., has_warnings: _Optional[bool] = ..., mean_gpu_milli: _Optional[int] = ..., peak_gpu_memory_bytes: _Optional[int] = ..., signal: _Optional[int] = ..., steps: _Optional[_Iterable[_Union[_history_pb2.Step, _Mapping]]] = ...) -> None: ...

class Capsule(_message.Message):
    __slots__ = ("team", "mission", "module", "slot", "state", "node", "gpus", "requests", "limits", "qos", "reason", "batch", "revision", "run", "execution", "unaccounted", "queued_s", "placed_s", "port", "gang_restarts", "ports", "reason_code", "awaits_stop", "attempts", "ended_s", "over_by_s", "holds_secret", "failed_on", "earlier_restarts")
    class RequestsEntry(_message.Message):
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
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    QOS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_FIELD_NUMBER: _ClassVar[int]
    UNACCOUNTED_FIELD_NUMBER: _ClassVar[int]
    QUEUED_S_FIELD_NUMBER: _ClassVar[int]
    PLACED_S_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    GANG_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    AWAITS_STOP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    ENDED_S_FIELD_NUMBER: _ClassVar[int]
    OVER_BY_S_FIELD_NUMBER: _ClassVar[int]
    HOLDS_SECRET_FIELD_NUMBER: _ClassVar[int]
    FAILED_ON_FIELD_NUMBER: _ClassVar[int]
    EARLIER_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    module: str
    slot: str
    state: CapsuleState
    node: str
    gpus: _containers.RepeatedScalarFieldContainer[int]
    requests: _containers.ScalarMap[str, str]
    limits: _containers.ScalarMap[str, str]
    qos: Qos
    reason: str
    batch: int
    revision: int
    run: int
    execution: Execution
    unaccounted: bool
    queued_s: float
    placed_s: float
    port: int
    gang_restarts: int
    ports: _containers.RepeatedScalarFieldContainer[int]
    reason_code: _reasons_pb2.Reason
    awaits_stop: bool
    attempts: int
    ended_s: float
    over_by_s: float
    holds_secret: bool
    failed_on: _containers.RepeatedScalarFieldContainer[str]
    earlier_restarts: int
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., module: _Optional[str] = ..., slot: _Optional[str] = ..., state: _Optional[_Union[CapsuleState, str]] = ..., node: _Optional[str] = ..., gpus: _Optional[_Iterable[int]] = ..., requests: _Optional[_Mapping[str, str]] = ..., limits: _Optional[_Mapping[str, str]] = ..., qos: _Optional[_Union[Qos, str]] = ..., reason: _Optional[str] = ..., batch: _Optional[int] = ..., revision: _Optional[int] = ..., run: _Optional[int] = ..., execution: _Optional[_Union[Execution, _Mapping]] = ..., unaccounted: _Optional[bool] = ..., queued_s: _Optional[float] = ..., placed_s: _Optional[float] = ..., port: _Optional[int] = ..., gang_restarts: _Optional[int] = ..., ports: _Optional[_Iterable[int]] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ..., awaits_stop: _Optional[bool] = ..., attempts: _Optional[int] = ..., ended_s: _Optional[float] = ..., over_by_s: _Optional[float] = ..., holds_secret: _Optional[bool] = ..., failed_on: _Optional[_Iterable[str]] = ..., earlier_restarts: _Optional[int] = ...) -> None: ...

class StoppingRun(_message.Message):
    __slots__ = ("capsule", "agent", "index", "ended", "due_s", "outlasts_loss", "scheduled_by")
    CAPSULE_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    DUE_S_FIELD_NUMBER: _ClassVar[int]
    OUTLASTS_LOSS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_BY_FIELD_NUMBER: _ClassVar[int]
    capsule: Capsule
    agent: str
    index: int
    ended: _history_pb2.EndedRun
    due_s: float
    outlasts_loss: bool
    scheduled_by: str
    def __init__(self, capsule: _Optional[_Union[Capsule, _Mapping]] = ..., agent: _Optional[str] = ..., index: _Optional[int] = ..., ended: _Optional[_Union[_history_pb2.EndedRun, _Mapping]] = ..., due_s: _Optional[float] = ..., outlasts_loss: _Optional[bool] = ..., scheduled_by: _Optional[str] = ...) -> None: ...

class Standing(_message.Message):
    __slots__ = ("maintenance", "retired")
    MAINTENANCE_FIELD_NUMBER: _ClassVar[int]
    RETIRED_FIELD_NUMBER: _ClassVar[int]
    maintenance: str
    retired: bool
    def __init__(self, maintenance: _Optional[str] = ..., retired: _Optional[bool] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("cause", "message", "asked", "remaining", "hard", "reason_code")
    class AskedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class RemainingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class HardEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ASKED_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    HARD_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    cause: Cause
    message: str
    asked: _containers.ScalarMap[str, str]
    remaining: _containers.ScalarMap[str, str]
    hard: _containers.ScalarMap[str, str]
    reason_code: _reasons_pb2.Reason
    def __init__(self, cause: _Optional[_Union[Cause, str]] = ..., message: _Optional[str] = ..., asked: _Optional[_Mapping[str, str]] = ..., remaining: _Optional[_Mapping[str, str]] = ..., hard: _Optional[_Mapping[str, str]] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("effect", "index", "refusal")
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    effect: Effect
    index: int
    refusal: Refusal
    def __init__(self, effect: _Optional[_Union[Effect, str]] = ..., index: _Optional[int] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("request_id", "subject", "outcome")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    subject: str
    outcome: Outcome
    def __init__(self, request_id: _Optional[str] = ..., subject: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ...) -> None: ...

class LogPiece(_message.Message):
    __slots__ = ("payload", "stderr", "data")
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    payload: str
    stderr: bool
    data: bytes
    def __init__(self, payload: _Optional[str] = ..., stderr: _Optional[bool] = ..., data: _Optional[bytes] = ...) -> None: ...

class LogChunk(_message.Message):
    __slots__ = ("pieces", "next_offset", "dropped", "ended", "end_offset", "exit_code")
    PIECES_FIELD_NUMBER: _ClassVar[int]
    NEXT_OFFSET_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    END_OFFSET_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    pieces: _containers.RepeatedCompositeFieldContainer[LogPiece]
    next_offset: int
    dropped: bool
    ended: bool
    end_offset: int
    exit_code: int
    def __init__(self, pieces: _Optional[_Iterable[_Union[LogPiece, _Mapping]]] = ..., next_offset: _Optional[int] = ..., dropped: _Optional[bool] = ..., ended: _Optional[bool] = ..., end_offset: _Optional[int] = ..., exit_code: _Optional[int] = ...) -> None: ...

class Downtime(_message.Message):
    __slots__ = ("name", "start", "duration_s", "node_selector", "node_affinity", "reason")
    class NodeSelectorEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    DURATION_S_FIELD_NUMBER: _ClassVar[int]
    NODE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    NODE_AFFINITY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    name: str
    start: _timestamp_pb2.Timestamp
    duration_s: float
    node_selector: _containers.ScalarMap[str, str]
    node_affinity: _containers.RepeatedCompositeFieldContainer[_common_pb2.AffinityTerm]
    reason: str
    def __init__(self, name: _Optional[str] = ..., start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., duration_s: _Optional[float] = ..., node_selector: _Optional[_Mapping[str, str]] = ..., node_affinity: _Optional[_Iterable[_Union[_common_pb2.AffinityTerm, _Mapping]]] = ..., reason: _Optional[str] = ...) -> None: ...
