from orbit_api.v1 import capsules_pb2 as _capsules_pb2
from orbit_api.v1 import history_pb2 as _history_pb2
from orbit_api.v1 import objects_pb2 as _objects_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JobState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    JOB_STATE_UNSPECIFIED: _ClassVar[JobState]
    JOB_STATE_PENDING: _ClassVar[JobState]
    JOB_STATE_RUNNING: _ClassVar[JobState]
    JOB_STATE_STOPPING: _ClassVar[JobState]
    JOB_STATE_SUCCEEDED: _ClassVar[JobState]
    JOB_STATE_FAILED: _ClassVar[JobState]
    JOB_STATE_CANCELLED: _ClassVar[JobState]
    JOB_STATE_REQUEUED: _ClassVar[JobState]
JOB_STATE_UNSPECIFIED: JobState
JOB_STATE_PENDING: JobState
JOB_STATE_RUNNING: JobState
JOB_STATE_STOPPING: JobState
JOB_STATE_SUCCEEDED: JobState
JOB_STATE_FAILED: JobState
JOB_STATE_CANCELLED: JobState
JOB_STATE_REQUEUED: JobState

class JobFilter(_message.Message):
    __slots__ = ("ids", "names", "users", "teams", "since_s", "until_s", "only_unended", "from_history", "earlier_attempts")
    IDS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    TEAMS_FIELD_NUMBER: _ClassVar[int]
    SINCE_S_FIELD_NUMBER: _ClassVar[int]
    UNTIL_S_FIELD_NUMBER: _ClassVar[int]
    ONLY_UNENDED_FIELD_NUMBER: _ClassVar[int]
    FROM_HISTORY_FIELD_NUMBER: _ClassVar[int]
    EARLIER_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    users: _containers.RepeatedScalarFieldContainer[str]
    teams: _containers.RepeatedScalarFieldContainer[str]
    since_s: float
    until_s: float
    only_unended: bool
    from_history: bool
    earlier_attempts: bool
    def __init__(self, ids: _Optional[_Iterable[int]] = ..., names: _Optional[_Iterable[str]] = ..., users: _Optional[_Iterable[str]] = ..., teams: _Optional[_Iterable[str]] = ..., since_s: _Optional[float] = ..., until_s: _Optional[float] = ..., only_unended: _Optional[bool] = ..., from_history: _Optional[bool] = ..., earlier_attempts: _Optional[bool] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("filter",)
    FILTER_FIELD_NUMBER: _ClassVar[int]
    filter: JobFilter
    def __init__(self, filter: _Optional[_Union[JobFilter, _Mapping]] = ...) -> None: ...

class JobRequest(_message.Message):
    __slots__ = ("command", "streams", "conditions", "any_condition", "singleton", "exclusive", "no_requeue", "not_before_s", "priority")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    ANY_CONDITION_FIELD_NUMBER: _ClassVar[int]
    SINGLETON_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    NO_REQUEUE_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_S_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    command: str
    streams: _objects_pb2.Streams
    conditions: _containers.RepeatedCompositeFieldContainer[_objects_pb2.Condition]
    any_condition: bool
    singleton: bool
    exclusive: bool
    no_requeue: bool
    not_before_s: float
    priority: int
    def __init__(self, command: _Optional[str] = ..., streams: _Optional[_Union[_objects_pb2.Streams, _Mapping]] = ..., conditions: _Optional[_Iterable[_Union[_objects_pb2.Condition, _Mapping]]] = ..., any_condition: _Optional[bool] = ..., singleton: _Optional[bool] = ..., exclusive: _Optional[bool] = ..., no_requeue: _Optional[bool] = ..., not_before_s: _Optional[float] = ..., priority: _Optional[int] = ...) -> None: ...

class JobRecord(_message.Message):
    __slots__ = ("job", "mission", "team", "user", "task", "tasks", "state", "reason", "reason_code", "run", "nodes", "requests", "labels", "submitted_s", "started_s", "ended_s", "exit_code", "signal", "attempts", "peak_memory_bytes", "steps", "request", "module")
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
    JOB_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_S_FIELD_NUMBER: _ClassVar[int]
    STARTED_S_FIELD_NUMBER: _ClassVar[int]
    ENDED_S_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    job: _history_pb2.JobInfo
    mission: str
    team: str
    user: str
    task: int
    tasks: str
    state: JobState
    reason: str
    reason_code: _reasons_pb2.Reason
    run: int
    nodes: _containers.RepeatedScalarFieldContainer[str]
    requests: _containers.ScalarMap[str, str]
    labels: _containers.ScalarMap[str, str]
    submitted_s: float
    started_s: float
    ended_s: float
    exit_code: int
    signal: int
    attempts: int
    peak_memory_bytes: int
    steps: _containers.RepeatedCompositeFieldContainer[_history_pb2.Step]
    request: JobRequest
    module: str
    def __init__(self, job: _Optional[_Union[_history_pb2.JobInfo, _Mapping]] = ..., mission: _Optional[str] = ..., team: _Optional[str] = ..., user: _Optional[str] = ..., task: _Optional[int] = ..., tasks: _Optional[str] = ..., state: _Optional[_Union[JobState, str]] = ..., reason: _Optional[str] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ..., run: _Optional[int] = ..., nodes: _Optional[_Iterable[str]] = ..., requests: _Optional[_Mapping[str, str]] = ..., labels: _Optional[_Mapping[str, str]] = ..., submitted_s: _Optional[float] = ..., started_s: _Optional[float] = ..., ended_s: _Optional[float] = ..., exit_code: _Optional[int] = ..., signal: _Optional[int] = ..., attempts: _Optional[int] = ..., peak_memory_bytes: _Optional[int] = ..., steps: _Optional[_Iterable[_Union[_history_pb2.Step, _Mapping]]] = ..., request: _Optional[_Union[JobRequest, _Mapping]] = ..., module: _Optional[str] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[JobRecord]
    def __init__(self, jobs: _Optional[_Iterable[_Union[JobRecord, _Mapping]]] = ...) -> None: ...

class GetCallerRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetCallerResponse(_message.Message):
    __slots__ = ("constellation", "user", "teams", "is_operator")
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    TEAMS_FIELD_NUMBER: _ClassVar[int]
    IS_OPERATOR_FIELD_NUMBER: _ClassVar[int]
    constellation: str
    user: str
    teams: _containers.RepeatedScalarFieldContainer[str]
    is_operator: bool
    def __init__(self, constellation: _Optional[str] = ..., user: _Optional[str] = ..., teams: _Optional[_Iterable[str]] = ..., is_operator: _Optional[bool] = ...) -> None: ...

class RequeueRequest(_message.Message):
    __slots__ = ("mission", "team", "tasks", "holds")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    tasks: str
    holds: bool
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., tasks: _Optional[str] = ..., holds: _Optional[bool] = ...) -> None: ...

class RequeueResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class Signal(_message.Message):
    __slots__ = ("name", "to_payloads", "to_children", "to_steps", "step")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TO_PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    TO_CHILDREN_FIELD_NUMBER: _ClassVar[int]
    TO_STEPS_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    name: str
    to_payloads: bool
    to_children: bool
    to_steps: bool
    step: int
    def __init__(self, name: _Optional[str] = ..., to_payloads: _Optional[bool] = ..., to_children: _Optional[bool] = ..., to_steps: _Optional[bool] = ..., step: _Optional[int] = ...) -> None: ...

class StepRequest(_message.Message):
    __slots__ = ("id", "name", "tasks", "cpus_per_task", "required", "excluded", "least_nodes", "most_nodes", "tasks_per_node", "gpus_per_node", "gpus_per_task", "overlaps", "overcommits")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    CPUS_PER_TASK_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    LEAST_NODES_FIELD_NUMBER: _ClassVar[int]
    MOST_NODES_FIELD_NUMBER: _ClassVar[int]
    TASKS_PER_NODE_FIELD_NUMBER: _ClassVar[int]
    GPUS_PER_NODE_FIELD_NUMBER: _ClassVar[int]
    GPUS_PER_TASK_FIELD_NUMBER: _ClassVar[int]
    OVERLAPS_FIELD_NUMBER: _ClassVar[int]
    OVERCOMMITS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    tasks: int
    cpus_per_task: int
    required: _containers.RepeatedScalarFieldContainer[int]
    excluded: _containers.RepeatedScalarFieldContainer[int]
    least_nodes: int
    most_nodes: int
    tasks_per_node: int
    gpus_per_node: int
    gpus_per_task: int
    overlaps: bool
    overcommits: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., tasks: _Optional[int] = ..., cpus_per_task: _Optional[int] = ..., required: _Optional[_Iterable[int]] = ..., excluded: _Optional[_Iterable[int]] = ..., least_nodes: _Optional[int] = ..., most_nodes: _Optional[int] = ..., tasks_per_node: _Optional[int] = ..., gpus_per_node: _Optional[int] = ..., gpus_per_task: _Optional[int] = ..., overlaps: _Optional[bool] = ..., overcommits: _Optional[bool] = ...) -> None: ...

class StepShare(_message.Message):
    __slots__ = ("rank", "tasks", "cpus", "gpus")
    RANK_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    rank: int
    tasks: int
    cpus: int
    gpus: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, rank: _Optional[int] = ..., tasks: _Optional[int] = ..., cpus: _Optional[int] = ..., gpus: _Optional[_Iterable[int]] = ...) -> None: ...

class StepEnd(_message.Message):
    __slots__ = ("number", "exit_code", "signal")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    number: int
    exit_code: int
    signal: int
    def __init__(self, number: _Optional[int] = ..., exit_code: _Optional[int] = ..., signal: _Optional[int] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("command", "env", "streams", "gpus", "stdin", "terminal")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    command: _containers.RepeatedScalarFieldContainer[str]
    env: _containers.ScalarMap[str, str]
    streams: _objects_pb2.Streams
    gpus: _containers.RepeatedScalarFieldContainer[int]
    stdin: bool
    terminal: _capsules_pb2.Terminal
    def __init__(self, command: _Optional[_Iterable[str]] = ..., env: _Optional[_Mapping[str, str]] = ..., streams: _Optional[_Union[_objects_pb2.Streams, _Mapping]] = ..., gpus: _Optional[_Iterable[int]] = ..., stdin: _Optional[bool] = ..., terminal: _Optional[_Union[_capsules_pb2.Terminal, _Mapping]] = ...) -> None: ...

class StepTasks(_message.Message):
    __slots__ = ("id", "step", "tasks", "environment", "working_dir", "umask")
    ID_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    WORKING_DIR_FIELD_NUMBER: _ClassVar[int]
    UMASK_FIELD_NUMBER: _ClassVar[int]
    id: str
    step: int
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    environment: bytes
    working_dir: str
    umask: int
    def __init__(self, id: _Optional[str] = ..., step: _Optional[int] = ..., tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., environment: _Optional[bytes] = ..., working_dir: _Optional[str] = ..., umask: _Optional[int] = ...) -> None: ...

class Finish(_message.Message):
    __slots__ = ("exit_code", "signal")
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    exit_code: int
    signal: int
    def __init__(self, exit_code: _Optional[int] = ..., signal: _Optional[int] = ...) -> None: ...

class Tunnel(_message.Message):
    __slots__ = ("id", "port", "reads", "offset", "data", "ends", "hangs_up")
    ID_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ENDS_FIELD_NUMBER: _ClassVar[int]
    HANGS_UP_FIELD_NUMBER: _ClassVar[int]
    id: str
    port: int
    reads: bool
    offset: int
    data: bytes
    ends: bool
    hangs_up: bool
    def __init__(self, id: _Optional[str] = ..., port: _Optional[int] = ..., reads: _Optional[bool] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ..., ends: _Optional[bool] = ..., hangs_up: _Optional[bool] = ...) -> None: ...

class Control(_message.Message):
    __slots__ = ("signal", "step_request", "step_end", "step_tasks", "finish", "tunnel")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    STEP_REQUEST_FIELD_NUMBER: _ClassVar[int]
    STEP_END_FIELD_NUMBER: _ClassVar[int]
    STEP_TASKS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    TUNNEL_FIELD_NUMBER: _ClassVar[int]
    signal: Signal
    step_request: StepRequest
    step_end: StepEnd
    step_tasks: StepTasks
    finish: Finish
    tunnel: Tunnel
    def __init__(self, signal: _Optional[_Union[Signal, _Mapping]] = ..., step_request: _Optional[_Union[StepRequest, _Mapping]] = ..., step_end: _Optional[_Union[StepEnd, _Mapping]] = ..., step_tasks: _Optional[_Union[StepTasks, _Mapping]] = ..., finish: _Optional[_Union[Finish, _Mapping]] = ..., tunnel: _Optional[_Union[Tunnel, _Mapping]] = ...) -> None: ...

class ControlResult(_message.Message):
    __slots__ = ("step", "shares", "taken", "data", "ended")
    STEP_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    step: int
    shares: _containers.RepeatedCompositeFieldContainer[StepShare]
    taken: int
    data: bytes
    ended: bool
    def __init__(self, step: _Optional[int] = ..., shares: _Optional[_Iterable[_Union[StepShare, _Mapping]]] = ..., taken: _Optional[int] = ..., data: _Optional[bytes] = ..., ended: _Optional[bool] = ...) -> None: ...

class ControlRequest(_message.Message):
    __slots__ = ("capsule", "control")
    CAPSULE_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    capsule: _capsules_pb2.RunRef
    control: Control
    def __init__(self, capsule: _Optional[_Union[_capsules_pb2.RunRef, _Mapping]] = ..., control: _Optional[_Union[Control, _Mapping]] = ...) -> None: ...

class ControlResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: ControlResult
    def __init__(self, result: _Optional[_Union[ControlResult, _Mapping]] = ...) -> None: ...
