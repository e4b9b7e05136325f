from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunEnd(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RUN_END_UNSPECIFIED: _ClassVar[RunEnd]
    RUN_END_SUCCEEDED: _ClassVar[RunEnd]
    RUN_END_FAILED: _ClassVar[RunEnd]
    RUN_END_CANCELLED: _ClassVar[RunEnd]
    RUN_END_REQUEUED: _ClassVar[RunEnd]
RUN_END_UNSPECIFIED: RunEnd
RUN_END_SUCCEEDED: RunEnd
RUN_END_FAILED: RunEnd
RUN_END_CANCELLED: RunEnd
RUN_END_REQUEUED: RunEnd

class Allocation(_message.Message):
    __slots__ = ("tasks", "cpus_per_task", "idle")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    CPUS_PER_TASK_FIELD_NUMBER: _ClassVar[int]
    IDLE_FIELD_NUMBER: _ClassVar[int]
    tasks: int
    cpus_per_task: int
    idle: bool
    def __init__(self, tasks: _Optional[int] = ..., cpus_per_task: _Optional[int] = ..., idle: _Optional[bool] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("number", "name", "nodes", "tasks", "cpus", "started_s", "ended_s", "exit_code", "signal")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    STARTED_S_FIELD_NUMBER: _ClassVar[int]
    ENDED_S_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    number: int
    name: str
    nodes: str
    tasks: int
    cpus: int
    started_s: float
    ended_s: float
    exit_code: int
    signal: int
    def __init__(self, number: _Optional[int] = ..., name: _Optional[str] = ..., nodes: _Optional[str] = ..., tasks: _Optional[int] = ..., cpus: _Optional[int] = ..., started_s: _Optional[float] = ..., ended_s: _Optional[float] = ..., exit_code: _Optional[int] = ..., signal: _Optional[int] = ...) -> None: ...

class JobInfo(_message.Message):
    __slots__ = ("id", "name", "account", "comment", "priority_class", "time_limit_s", "capsules", "working_dir", "has_script", "allocation", "is_array", "at_once", "task_ids", "submitted_s")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_CLASS_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_S_FIELD_NUMBER: _ClassVar[int]
    CAPSULES_FIELD_NUMBER: _ClassVar[int]
    WORKING_DIR_FIELD_NUMBER: _ClassVar[int]
    HAS_SCRIPT_FIELD_NUMBER: _ClassVar[int]
    ALLOCATION_FIELD_NUMBER: _ClassVar[int]
    IS_ARRAY_FIELD_NUMBER: _ClassVar[int]
    AT_ONCE_FIELD_NUMBER: _ClassVar[int]
    TASK_IDS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_S_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    account: str
    comment: str
    priority_class: str
    time_limit_s: float
    capsules: int
    working_dir: str
    has_script: bool
    allocation: Allocation
    is_array: bool
    at_once: int
    task_ids: int
    submitted_s: float
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., account: _Optional[str] = ..., comment: _Optional[str] = ..., priority_class: _Optional[str] = ..., time_limit_s: _Optional[float] = ..., capsules: _Optional[int] = ..., working_dir: _Optional[str] = ..., has_script: _Optional[bool] = ..., allocation: _Optional[_Union[Allocation, _Mapping]] = ..., is_array: _Optional[bool] = ..., at_once: _Optional[int] = ..., task_ids: _Optional[int] = ..., submitted_s: _Optional[float] = ...) -> None: ...

class EndedRun(_message.Message):
    __slots__ = ("index", "position", "team", "mission", "module", "slot", "run", "user", "user_verified", "node", "end", "reason", "queued_s", "started_s", "ended_s", "exit_code", "restarts", "restarted_after", "requests", "peak_cpu_milli", "peak_memory_bytes", "reason_code", "mean_gpu_milli", "peak_gpu_memory_bytes", "labels", "job", "tasks", "signal", "steps")
    class RequestsEntry(_message.Message):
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
    INDEX_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    USER_VERIFIED_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    QUEUED_S_FIELD_NUMBER: _ClassVar[int]
    STARTED_S_FIELD_NUMBER: _ClassVar[int]
    ENDED_S_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    RESTARTED_AFTER_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    PEAK_CPU_MILLI_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    MEAN_GPU_MILLI_FIELD_NUMBER: _ClassVar[int]
    PEAK_GPU_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    index: int
    position: int
    team: str
    mission: str
    module: str
    slot: str
    run: int
    user: str
    user_verified: bool
    node: str
    end: RunEnd
    reason: str
    queued_s: float
    started_s: float
    ended_s: float
    exit_code: int
    restarts: int
    restarted_after: str
    requests: _containers.ScalarMap[str, str]
    peak_cpu_milli: int
    peak_memory_bytes: int
    reason_code: _reasons_pb2.Reason
    mean_gpu_milli: int
    peak_gpu_memory_bytes: int
    labels: _containers.ScalarMap[str, str]
    job: JobInfo
    tasks: str
    signal: int
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    def __init__(self, index: _Optional[int] = ..., position: _Optional[int] = ..., team: _Optional[str] = ..., mission: _Optional[str] = ..., module: _Optional[str] = ..., slot: _Optional[str] = ..., run: _Optional[int] = ..., user: _Optional[str] = ..., user_verified: _Optional[bool] = ..., node: _Optional[str] = ..., end: _Optional[_Union[RunEnd, str]] = ..., reason: _Optional[str] = ..., queued_s: _Optional[float] = ..., started_s: _Optional[float] = ..., ended_s: _Optional[float] = ..., exit_code: _Optional[int] = ..., restarts: _Optional[int] = ..., restarted_after: _Optional[str] = ..., requests: _Optional[_Mapping[str, str]] = ..., peak_cpu_milli: _Optional[int] = ..., peak_memory_bytes: _Optional[int] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ..., mean_gpu_milli: _Optional[int] = ..., peak_gpu_memory_bytes: _Optional[int] = ..., labels: _Optional[_Mapping[str, str]] = ..., job: _Optional[_Union[JobInfo, _Mapping]] = ..., tasks: _Optional[str] = ..., signal: _Optional[int] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ...) -> None: ...

class HistorySegment(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[EndedRun]
    def __init__(self, runs: _Optional[_Iterable[_Union[EndedRun, _Mapping]]] = ...) -> None: ...

class HistoryFilter(_message.Message):
    __slots__ = ("team", "user", "mission", "slot", "ends", "since_s", "until_s", "after_index", "limit", "by_labels")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    ENDS_FIELD_NUMBER: _ClassVar[int]
    SINCE_S_FIELD_NUMBER: _ClassVar[int]
    UNTIL_S_FIELD_NUMBER: _ClassVar[int]
    AFTER_INDEX_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    BY_LABELS_FIELD_NUMBER: _ClassVar[int]
    team: str
    user: str
    mission: str
    slot: str
    ends: _containers.RepeatedScalarFieldContainer[RunEnd]
    since_s: float
    until_s: float
    after_index: int
    limit: int
    by_labels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, team: _Optional[str] = ..., user: _Optional[str] = ..., mission: _Optional[str] = ..., slot: _Optional[str] = ..., ends: _Optional[_Iterable[_Union[RunEnd, str]]] = ..., since_s: _Optional[float] = ..., until_s: _Optional[float] = ..., after_index: _Optional[int] = ..., limit: _Optional[int] = ..., by_labels: _Optional[_Iterable[str]] = ...) -> None: ...

class ListRunsRequest(_message.Message):
    __slots__ = ("filter",)
    FILTER_FIELD_NUMBER: _ClassVar[int]
    filter: HistoryFilter
    def __init__(self, filter: _Optional[_Union[HistoryFilter, _Mapping]] = ...) -> None: ...

class ListRunsResponse(_message.Message):
    __slots__ = ("runs",)
    RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[EndedRun]
    def __init__(self, runs: _Optional[_Iterable[_Union[EndedRun, _Mapping]]] = ...) -> None: ...

class AccountRequest(_message.Message):
    __slots__ = ("filter",)
    FILTER_FIELD_NUMBER: _ClassVar[int]
    filter: HistoryFilter
    def __init__(self, filter: _Optional[_Union[HistoryFilter, _Mapping]] = ...) -> None: ...

class UsageTotal(_message.Message):
    __slots__ = ("team", "user", "runs", "cpu_hours", "gpu_hours", "memory_gib_hours", "labels")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    CPU_HOURS_FIELD_NUMBER: _ClassVar[int]
    GPU_HOURS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_GIB_HOURS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    team: str
    user: str
    runs: int
    cpu_hours: float
    gpu_hours: float
    memory_gib_hours: float
    labels: _containers.ScalarMap[str, str]
    def __init__(self, team: _Optional[str] = ..., user: _Optional[str] = ..., runs: _Optional[int] = ..., cpu_hours: _Optional[float] = ..., gpu_hours: _Optional[float] = ..., memory_gib_hours: _Optional[float] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class AccountResponse(_message.Message):
    __slots__ = ("totals",)
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    totals: _containers.RepeatedCompositeFieldContainer[UsageTotal]
    def __init__(self, totals: _Optional[_Iterable[_Union[UsageTotal, _Mapping]]] = ...) -> None: ...
