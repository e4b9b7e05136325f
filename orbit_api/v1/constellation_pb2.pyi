import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from orbit_api.v1 import common_pb2 as _common_pb2
from orbit_api.v1 import objects_pb2 as _objects_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Proposal(_message.Message):
    __slots__ = ("node", "quota", "limit_range", "priority_class", "mission", "autoscaler", "fair_share", "secret", "config_map", "disruption_budget", "downtime", "request_id", "if_version", "only_if_fits", "intent_id", "user")
    NODE_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    LIMIT_RANGE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_CLASS_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALER_FIELD_NUMBER: _ClassVar[int]
    FAIR_SHARE_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    CONFIG_MAP_FIELD_NUMBER: _ClassVar[int]
    DISRUPTION_BUDGET_FIELD_NUMBER: _ClassVar[int]
    DOWNTIME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    ONLY_IF_FITS_FIELD_NUMBER: _ClassVar[int]
    INTENT_ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    node: _objects_pb2.Node
    quota: _objects_pb2.Quota
    limit_range: _objects_pb2.LimitRange
    priority_class: _objects_pb2.PriorityClass
    mission: _objects_pb2.Mission
    autoscaler: _objects_pb2.Autoscaler
    fair_share: _objects_pb2.FairShare
    secret: _objects_pb2.Secret
    config_map: _objects_pb2.ConfigMap
    disruption_budget: _objects_pb2.DisruptionBudget
    downtime: _objects_pb2.Downtime
    request_id: str
    if_version: int
    only_if_fits: bool
    intent_id: str
    user: str
    def __init__(self, node: _Optional[_Union[_objects_pb2.Node, _Mapping]] = ..., quota: _Optional[_Union[_objects_pb2.Quota, _Mapping]] = ..., limit_range: _Optional[_Union[_objects_pb2.LimitRange, _Mapping]] = ..., priority_class: _Optional[_Union[_objects_pb2.PriorityClass, _Mapping]] = ..., mission: _Optional[_Union[_objects_pb2.Mission, _Mapping]] = ..., autoscaler: _Optional[_Union[_objects_pb2.Autoscaler, _Mapping]] = ..., fair_share: _Optional[_Union[_objects_pb2.FairShare, _Mapping]] = ..., secret: _Optional[_Union[_objects_pb2.Secret, _Mapping]] = ..., config_map: _Optional[_Union[_objects_pb2.ConfigMap, _Mapping]] = ..., disruption_budget: _Optional[_Union[_objects_pb2.DisruptionBudget, _Mapping]] = ..., downtime: _Optional[_Union[_objects_pb2.Downtime, _Mapping]] = ..., request_id: _Optional[str] = ..., if_version: _Optional[int] = ..., only_if_fits: _Optional[bool] = ..., intent_id: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...

class ApplyRequest(_message.Message):
    __slots__ = ("proposals",)
    PROPOSALS_FIELD_NUMBER: _ClassVar[int]
    proposals: _containers.RepeatedCompositeFieldContainer[Proposal]
    def __init__(self, proposals: _Optional[_Iterable[_Union[Proposal, _Mapping]]] = ...) -> None: ...

class ApplyResponse(_message.Message):
    __slots__ = ("outcomes",)
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Outcome]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[_objects_pb2.Outcome, _Mapping]]] = ...) -> None: ...

class DryRunRequest(_message.Message):
    __slots__ = ("proposals",)
    PROPOSALS_FIELD_NUMBER: _ClassVar[int]
    proposals: _containers.RepeatedCompositeFieldContainer[Proposal]
    def __init__(self, proposals: _Optional[_Iterable[_Union[Proposal, _Mapping]]] = ...) -> None: ...

class DryRunResponse(_message.Message):
    __slots__ = ("outcomes",)
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Outcome]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[_objects_pb2.Outcome, _Mapping]]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("ref", "request_id", "if_version", "force", "keeps_files")
    REF_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    KEEPS_FILES_FIELD_NUMBER: _ClassVar[int]
    ref: _objects_pb2.Ref
    request_id: str
    if_version: int
    force: bool
    keeps_files: bool
    def __init__(self, ref: _Optional[_Union[_objects_pb2.Ref, _Mapping]] = ..., request_id: _Optional[str] = ..., if_version: _Optional[int] = ..., force: _Optional[bool] = ..., keeps_files: _Optional[bool] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class ScaleRequest(_message.Message):
    __slots__ = ("mission", "team", "module", "replicas", "request_id", "if_version")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    IF_VERSION_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    module: str
    replicas: int
    request_id: str
    if_version: int
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., module: _Optional[str] = ..., replicas: _Optional[int] = ..., request_id: _Optional[str] = ..., if_version: _Optional[int] = ...) -> None: ...

class ScaleResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("mission", "team", "tasks", "user")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    tasks: str
    user: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., tasks: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class RetryRequest(_message.Message):
    __slots__ = ("mission", "team", "force")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    force: bool
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., force: _Optional[bool] = ...) -> None: ...

class RetryResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class HoldRequest(_message.Message):
    __slots__ = ("mission", "team")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ...) -> None: ...

class HoldResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("mission", "team")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class CordonRequest(_message.Message):
    __slots__ = ("node", "cordoned", "reason")
    NODE_FIELD_NUMBER: _ClassVar[int]
    CORDONED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    node: str
    cordoned: bool
    reason: str
    def __init__(self, node: _Optional[str] = ..., cordoned: _Optional[bool] = ..., reason: _Optional[str] = ...) -> None: ...

class CordonResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class DrainRequest(_message.Message):
    __slots__ = ("node", "evict_jobs", "if_cordoned", "reason")
    NODE_FIELD_NUMBER: _ClassVar[int]
    EVICT_JOBS_FIELD_NUMBER: _ClassVar[int]
    IF_CORDONED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    node: str
    evict_jobs: bool
    if_cordoned: bool
    reason: str
    def __init__(self, node: _Optional[str] = ..., evict_jobs: _Optional[bool] = ..., if_cordoned: _Optional[bool] = ..., reason: _Optional[str] = ...) -> None: ...

class DrainResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class SetStandingRequest(_message.Message):
    __slots__ = ("standing",)
    STANDING_FIELD_NUMBER: _ClassVar[int]
    standing: _objects_pb2.Standing
    def __init__(self, standing: _Optional[_Union[_objects_pb2.Standing, _Mapping]] = ...) -> None: ...

class SetStandingResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class WaitRequest(_message.Message):
    __slots__ = ("missions",)
    MISSIONS_FIELD_NUMBER: _ClassVar[int]
    missions: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Ref]
    def __init__(self, missions: _Optional[_Iterable[_Union[_objects_pb2.Ref, _Mapping]]] = ...) -> None: ...

class WaitResponse(_message.Message):
    __slots__ = ("placed", "pending", "pending_by_code")
    class PendingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class PendingByCodeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    PLACED_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    PENDING_BY_CODE_FIELD_NUMBER: _ClassVar[int]
    placed: int
    pending: _containers.ScalarMap[str, int]
    pending_by_code: _containers.ScalarMap[str, int]
    def __init__(self, placed: _Optional[int] = ..., pending: _Optional[_Mapping[str, int]] = ..., pending_by_code: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ListQueueRequest(_message.Message):
    __slots__ = ("team", "user", "mission", "limit")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    team: str
    user: str
    mission: str
    limit: int
    def __init__(self, team: _Optional[str] = ..., user: _Optional[str] = ..., mission: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class QueuedWork(_message.Message):
    __slots__ = ("position", "team", "user", "mission", "module", "capsules", "requests", "priority", "time_limit_s", "waited", "reason", "estimated_start", "reserved", "reason_code")
    class RequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    POSITION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    CAPSULES_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_S_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_START_FIELD_NUMBER: _ClassVar[int]
    RESERVED_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    position: int
    team: str
    user: str
    mission: str
    module: str
    capsules: int
    requests: _containers.ScalarMap[str, str]
    priority: int
    time_limit_s: float
    waited: _duration_pb2.Duration
    reason: str
    estimated_start: _timestamp_pb2.Timestamp
    reserved: bool
    reason_code: _reasons_pb2.Reason
    def __init__(self, position: _Optional[int] = ..., team: _Optional[str] = ..., user: _Optional[str] = ..., mission: _Optional[str] = ..., module: _Optional[str] = ..., capsules: _Optional[int] = ..., requests: _Optional[_Mapping[str, str]] = ..., priority: _Optional[int] = ..., time_limit_s: _Optional[float] = ..., waited: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., reason: _Optional[str] = ..., estimated_start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., reserved: _Optional[bool] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class ListQueueResponse(_message.Message):
    __slots__ = ("work",)
    WORK_FIELD_NUMBER: _ClassVar[int]
    work: _containers.RepeatedCompositeFieldContainer[QueuedWork]
    def __init__(self, work: _Optional[_Iterable[_Union[QueuedWork, _Mapping]]] = ...) -> None: ...

class SnapshotRequest(_message.Message):
    __slots__ = ("kinds", "team", "mission", "node", "or_kept")
    KINDS_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    OR_KEPT_FIELD_NUMBER: _ClassVar[int]
    kinds: _containers.RepeatedScalarFieldContainer[_objects_pb2.Kind]
    team: str
    mission: str
    node: str
    or_kept: bool
    def __init__(self, kinds: _Optional[_Iterable[_Union[_objects_pb2.Kind, str]]] = ..., team: _Optional[str] = ..., mission: _Optional[str] = ..., node: _Optional[str] = ..., or_kept: _Optional[bool] = ...) -> None: ...

class NodeUsage(_message.Message):
    __slots__ = ("node", "requested", "gpus_free_milli", "usage", "notes")
    class RequestedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NODE_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    GPUS_FREE_MILLI_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    node: str
    requested: _containers.ScalarMap[str, str]
    gpus_free_milli: _containers.RepeatedScalarFieldContainer[int]
    usage: _objects_pb2.Usage
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, node: _Optional[str] = ..., requested: _Optional[_Mapping[str, str]] = ..., gpus_free_milli: _Optional[_Iterable[int]] = ..., usage: _Optional[_Union[_objects_pb2.Usage, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class TeamUsage(_message.Message):
    __slots__ = ("team", "used")
    class UsedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    team: str
    used: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., used: _Optional[_Mapping[str, str]] = ...) -> None: ...

class TeamShare(_message.Message):
    __slots__ = ("team", "weight", "share", "running_share", "use_share", "used_s", "running", "waiting")
    class RunningEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class WaitingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    RUNNING_SHARE_FIELD_NUMBER: _ClassVar[int]
    USE_SHARE_FIELD_NUMBER: _ClassVar[int]
    USED_S_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    team: str
    weight: float
    share: float
    running_share: float
    use_share: float
    used_s: float
    running: _containers.ScalarMap[str, str]
    waiting: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., weight: _Optional[float] = ..., share: _Optional[float] = ..., running_share: _Optional[float] = ..., use_share: _Optional[float] = ..., used_s: _Optional[float] = ..., running: _Optional[_Mapping[str, str]] = ..., waiting: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ModuleNote(_message.Message):
    __slots__ = ("team", "mission", "module", "rollout", "waiting", "waiting_code")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    ROLLOUT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    WAITING_CODE_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    module: str
    rollout: str
    waiting: str
    waiting_code: _reasons_pb2.Reason
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., module: _Optional[str] = ..., rollout: _Optional[str] = ..., waiting: _Optional[str] = ..., waiting_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class AutoscalerStatus(_message.Message):
    __slots__ = ("team", "name", "replicas", "decision", "last_change", "last_change_at")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    LAST_CHANGE_FIELD_NUMBER: _ClassVar[int]
    LAST_CHANGE_AT_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    replicas: int
    decision: str
    last_change: str
    last_change_at: _timestamp_pb2.Timestamp
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., replicas: _Optional[int] = ..., decision: _Optional[str] = ..., last_change: _Optional[str] = ..., last_change_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class DisruptionStatus(_message.Message):
    __slots__ = ("team", "name", "replicas", "available", "least")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    LEAST_FIELD_NUMBER: _ClassVar[int]
    team: str
    name: str
    replicas: int
    available: int
    least: int
    def __init__(self, team: _Optional[str] = ..., name: _Optional[str] = ..., replicas: _Optional[int] = ..., available: _Optional[int] = ..., least: _Optional[int] = ...) -> None: ...

class SnapshotResponse(_message.Message):
    __slots__ = ("index", "nodes", "node_usage", "quotas", "team_usage", "limit_ranges", "priority_classes", "missions", "capsules", "module_notes", "autoscalers", "autoscaler_statuses", "fair_shares", "team_shares", "secrets", "config_maps", "moved_missions", "disruption_budgets", "disruption_statuses", "downtimes")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    NODE_USAGE_FIELD_NUMBER: _ClassVar[int]
    QUOTAS_FIELD_NUMBER: _ClassVar[int]
    TEAM_USAGE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_RANGES_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_CLASSES_FIELD_NUMBER: _ClassVar[int]
    MISSIONS_FIELD_NUMBER: _ClassVar[int]
    CAPSULES_FIELD_NUMBER: _ClassVar[int]
    MODULE_NOTES_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALERS_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALER_STATUSES_FIELD_NUMBER: _ClassVar[int]
    FAIR_SHARES_FIELD_NUMBER: _ClassVar[int]
    TEAM_SHARES_FIELD_NUMBER: _ClassVar[int]
    SECRETS_FIELD_NUMBER: _ClassVar[int]
    CONFIG_MAPS_FIELD_NUMBER: _ClassVar[int]
    MOVED_MISSIONS_FIELD_NUMBER: _ClassVar[int]
    DISRUPTION_BUDGETS_FIELD_NUMBER: _ClassVar[int]
    DISRUPTION_STATUSES_FIELD_NUMBER: _ClassVar[int]
    DOWNTIMES_FIELD_NUMBER: _ClassVar[int]
    index: int
    nodes: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Node]
    node_usage: _containers.RepeatedCompositeFieldContainer[NodeUsage]
    quotas: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Quota]
    team_usage: _containers.RepeatedCompositeFieldContainer[TeamUsage]
    limit_ranges: _containers.RepeatedCompositeFieldContainer[_objects_pb2.LimitRange]
    priority_classes: _containers.RepeatedCompositeFieldContainer[_objects_pb2.PriorityClass]
    missions: _containers.RepeatedCompositeFieldContainer[_objects_pb2.AdmittedMission]
    capsules: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Capsule]
    module_notes: _containers.RepeatedCompositeFieldContainer[ModuleNote]
    autoscalers: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Autoscaler]
    autoscaler_statuses: _containers.RepeatedCompositeFieldContainer[AutoscalerStatus]
    fair_shares: _containers.RepeatedCompositeFieldContainer[_objects_pb2.FairShare]
    team_shares: _containers.RepeatedCompositeFieldContainer[TeamShare]
    secrets: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Secret]
    config_maps: _containers.RepeatedCompositeFieldContainer[_objects_pb2.ConfigMap]
    moved_missions: _containers.RepeatedCompositeFieldContainer[_objects_pb2.MovedMission]
    disruption_budgets: _containers.RepeatedCompositeFieldContainer[_objects_pb2.DisruptionBudget]
    disruption_statuses: _containers.RepeatedCompositeFieldContainer[DisruptionStatus]
    downtimes: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Downtime]
    def __init__(self, index: _Optional[int] = ..., nodes: _Optional[_Iterable[_Union[_objects_pb2.Node, _Mapping]]] = ..., node_usage: _Optional[_Iterable[_Union[NodeUsage, _Mapping]]] = ..., quotas: _Optional[_Iterable[_Union[_objects_pb2.Quota, _Mapping]]] = ..., team_usage: _Optional[_Iterable[_Union[TeamUsage, _Mapping]]] = ..., limit_ranges: _Optional[_Iterable[_Union[_objects_pb2.LimitRange, _Mapping]]] = ..., priority_classes: _Optional[_Iterable[_Union[_objects_pb2.PriorityClass, _Mapping]]] = ..., missions: _Optional[_Iterable[_Union[_objects_pb2.AdmittedMission, _Mapping]]] = ..., capsules: _Optional[_Iterable[_Union[_objects_pb2.Capsule, _Mapping]]] = ..., module_notes: _Optional[_Iterable[_Union[ModuleNote, _Mapping]]] = ..., autoscalers: _Optional[_Iterable[_Union[_objects_pb2.Autoscaler, _Mapping]]] = ..., autoscaler_statuses: _Optional[_Iterable[_Union[AutoscalerStatus, _Mapping]]] = ..., fair_shares: _Optional[_Iterable[_Union[_objects_pb2.FairShare, _Mapping]]] = ..., team_shares: _Optional[_Iterable[_Union[TeamShare, _Mapping]]] = ..., secrets: _Optional[_Iterable[_Union[_objects_pb2.Secret, _Mapping]]] = ..., config_maps: _Optional[_Iterable[_Union[_objects_pb2.ConfigMap, _Mapping]]] = ..., moved_missions: _Optional[_Iterable[_Union[_objects_pb2.MovedMission, _Mapping]]] = ..., disruption_budgets: _Optional[_Iterable[_Union[_objects_pb2.DisruptionBudget, _Mapping]]] = ..., disruption_statuses: _Optional[_Iterable[_Union[DisruptionStatus, _Mapping]]] = ..., downtimes: _Optional[_Iterable[_Union[_objects_pb2.Downtime, _Mapping]]] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("after_index",)
    AFTER_INDEX_FIELD_NUMBER: _ClassVar[int]
    after_index: int
    def __init__(self, after_index: _Optional[int] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("node", "quota", "limit_range", "priority_class", "admitted_mission", "capsule", "standing", "autoscaler", "fair_share", "secret", "config_map", "moved_mission", "disruption_budget", "stopping_run", "downtime", "deleted")
    NODE_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    LIMIT_RANGE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_CLASS_FIELD_NUMBER: _ClassVar[int]
    ADMITTED_MISSION_FIELD_NUMBER: _ClassVar[int]
    CAPSULE_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    AUTOSCALER_FIELD_NUMBER: _ClassVar[int]
    FAIR_SHARE_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    CONFIG_MAP_FIELD_NUMBER: _ClassVar[int]
    MOVED_MISSION_FIELD_NUMBER: _ClassVar[int]
    DISRUPTION_BUDGET_FIELD_NUMBER: _ClassVar[int]
    STOPPING_RUN_FIELD_NUMBER: _ClassVar[int]
    DOWNTIME_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    node: _objects_pb2.Node
    quota: _objects_pb2.Quota
    limit_range: _objects_pb2.LimitRange
    priority_class: _objects_pb2.PriorityClass
    admitted_mission: _objects_pb2.AdmittedMission
    capsule: _objects_pb2.Capsule
    standing: _objects_pb2.Standing
    autoscaler: _objects_pb2.Autoscaler
    fair_share: _objects_pb2.FairShare
    secret: _objects_pb2.Secret
    config_map: _objects_pb2.ConfigMap
    moved_mission: _objects_pb2.MovedMission
    disruption_budget: _objects_pb2.DisruptionBudget
    stopping_run: _objects_pb2.StoppingRun
    downtime: _objects_pb2.Downtime
    deleted: bool
    def __init__(self, node: _Optional[_Union[_objects_pb2.Node, _Mapping]] = ..., quota: _Optional[_Union[_objects_pb2.Quota, _Mapping]] = ..., limit_range: _Optional[_Union[_objects_pb2.LimitRange, _Mapping]] = ..., priority_class: _Optional[_Union[_objects_pb2.PriorityClass, _Mapping]] = ..., admitted_mission: _Optional[_Union[_objects_pb2.AdmittedMission, _Mapping]] = ..., capsule: _Optional[_Union[_objects_pb2.Capsule, _Mapping]] = ..., standing: _Optional[_Union[_objects_pb2.Standing, _Mapping]] = ..., autoscaler: _Optional[_Union[_objects_pb2.Autoscaler, _Mapping]] = ..., fair_share: _Optional[_Union[_objects_pb2.FairShare, _Mapping]] = ..., secret: _Optional[_Union[_objects_pb2.Secret, _Mapping]] = ..., config_map: _Optional[_Union[_objects_pb2.ConfigMap, _Mapping]] = ..., moved_mission: _Optional[_Union[_objects_pb2.MovedMission, _Mapping]] = ..., disruption_budget: _Optional[_Union[_objects_pb2.DisruptionBudget, _Mapping]] = ..., stopping_run: _Optional[_Union[_objects_pb2.StoppingRun, _Mapping]] = ..., downtime: _Optional[_Union[_objects_pb2.Downtime, _Mapping]] = ..., deleted: _Optional[bool] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("index", "events", "more")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    index: int
    events: _containers.RepeatedCompositeFieldContainer[Event]
    more: bool
    def __init__(self, index: _Optional[int] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., more: _Optional[bool] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ("name", "id", "index", "health", "health_reason", "labels", "capacity", "used", "pending", "standbys", "waits", "agents", "image_agents", "version", "protocol", "absent_standbys")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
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
    class PendingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    HEALTH_REASON_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    STANDBYS_FIELD_NUMBER: _ClassVar[int]
    WAITS_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    IMAGE_AGENTS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    ABSENT_STANDBYS_FIELD_NUMBER: _ClassVar[int]
    name: str
    id: str
    index: int
    health: _common_pb2.Health
    health_reason: str
    labels: _containers.ScalarMap[str, str]
    capacity: _containers.ScalarMap[str, str]
    used: _containers.ScalarMap[str, str]
    pending: _containers.ScalarMap[str, str]
    standbys: _containers.RepeatedScalarFieldContainer[str]
    waits: _containers.RepeatedCompositeFieldContainer[_common_pb2.ResourceWait]
    agents: int
    image_agents: int
    version: str
    protocol: int
    absent_standbys: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., id: _Optional[str] = ..., index: _Optional[int] = ..., health: _Optional[_Union[_common_pb2.Health, str]] = ..., health_reason: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., capacity: _Optional[_Mapping[str, str]] = ..., used: _Optional[_Mapping[str, str]] = ..., pending: _Optional[_Mapping[str, str]] = ..., standbys: _Optional[_Iterable[str]] = ..., waits: _Optional[_Iterable[_Union[_common_pb2.ResourceWait, _Mapping]]] = ..., agents: _Optional[int] = ..., image_agents: _Optional[int] = ..., version: _Optional[str] = ..., protocol: _Optional[int] = ..., absent_standbys: _Optional[_Iterable[str]] = ...) -> None: ...

class ReadLogRequest(_message.Message):
    __slots__ = ("mission", "team", "module", "slot", "run", "offset", "wait", "session", "consumes", "node")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CONSUMES_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    module: str
    slot: str
    run: int
    offset: int
    wait: _duration_pb2.Duration
    session: str
    consumes: bool
    node: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., module: _Optional[str] = ..., slot: _Optional[str] = ..., run: _Optional[int] = ..., offset: _Optional[int] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., session: _Optional[str] = ..., consumes: _Optional[bool] = ..., node: _Optional[str] = ...) -> None: ...

class ReadLogResponse(_message.Message):
    __slots__ = ("chunk",)
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: _objects_pb2.LogChunk
    def __init__(self, chunk: _Optional[_Union[_objects_pb2.LogChunk, _Mapping]] = ...) -> None: ...

class RecommendRequest(_message.Message):
    __slots__ = ("team", "mission", "risk_percent")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    RISK_PERCENT_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    risk_percent: float
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., risk_percent: _Optional[float] = ...) -> None: ...

class Recommendation(_message.Message):
    __slots__ = ("name", "team", "module", "requests", "limits", "current_requests", "current_limits", "waste", "risks", "reason", "history")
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
    class CurrentRequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class CurrentLimitsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class WasteEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    CURRENT_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    CURRENT_LIMITS_FIELD_NUMBER: _ClassVar[int]
    WASTE_FIELD_NUMBER: _ClassVar[int]
    RISKS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    name: str
    team: str
    module: str
    requests: _containers.ScalarMap[str, str]
    limits: _containers.ScalarMap[str, str]
    current_requests: _containers.ScalarMap[str, str]
    current_limits: _containers.ScalarMap[str, str]
    waste: _containers.ScalarMap[str, str]
    risks: _containers.RepeatedScalarFieldContainer[str]
    reason: str
    history: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., team: _Optional[str] = ..., module: _Optional[str] = ..., requests: _Optional[_Mapping[str, str]] = ..., limits: _Optional[_Mapping[str, str]] = ..., current_requests: _Optional[_Mapping[str, str]] = ..., current_limits: _Optional[_Mapping[str, str]] = ..., waste: _Optional[_Mapping[str, str]] = ..., risks: _Optional[_Iterable[str]] = ..., reason: _Optional[str] = ..., history: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class RecommendResponse(_message.Message):
    __slots__ = ("recommendations",)
    RECOMMENDATIONS_FIELD_NUMBER: _ClassVar[int]
    recommendations: _containers.RepeatedCompositeFieldContainer[Recommendation]
    def __init__(self, recommendations: _Optional[_Iterable[_Union[Recommendation, _Mapping]]] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BackupResponse(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...
