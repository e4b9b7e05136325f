import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from orbit_api.v1 import capsules_pb2 as _capsules_pb2
from orbit_api.v1 import jobs_pb2 as _jobs_pb2
from orbit_api.v1 import objects_pb2 as _objects_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunReport(_message.Message):
    __slots__ = ("run_id", "state", "reason", "execution", "unknown", "images", "reason_code", "over_in_s", "log")
    class ImagesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    OVER_IN_S_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    state: _objects_pb2.CapsuleState
    reason: str
    execution: _objects_pb2.Execution
    unknown: bool
    images: _containers.ScalarMap[str, str]
    reason_code: _reasons_pb2.Reason
    over_in_s: float
    log: bytes
    def __init__(self, run_id: _Optional[str] = ..., state: _Optional[_Union[_objects_pb2.CapsuleState, str]] = ..., reason: _Optional[str] = ..., execution: _Optional[_Union[_objects_pb2.Execution, _Mapping]] = ..., unknown: _Optional[bool] = ..., images: _Optional[_Mapping[str, str]] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ..., over_in_s: _Optional[float] = ..., log: _Optional[bytes] = ...) -> None: ...

class LedgerPosition(_message.Message):
    __slots__ = ("lineage", "ledger_id", "term", "epoch", "index")
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    LEDGER_ID_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    lineage: str
    ledger_id: str
    term: str
    epoch: int
    index: int
    def __init__(self, lineage: _Optional[str] = ..., ledger_id: _Optional[str] = ..., term: _Optional[str] = ..., epoch: _Optional[int] = ..., index: _Optional[int] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("node", "session", "sequence", "ledger_id", "constellation", "runs", "usage", "notes", "obeyed", "retired", "account", "unchanged", "left")
    NODE_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    LEDGER_ID_FIELD_NUMBER: _ClassVar[int]
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    OBEYED_FIELD_NUMBER: _ClassVar[int]
    RETIRED_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    node: _objects_pb2.Node
    session: str
    sequence: int
    ledger_id: str
    constellation: str
    runs: _containers.RepeatedCompositeFieldContainer[RunReport]
    usage: _objects_pb2.Usage
    notes: _containers.RepeatedScalarFieldContainer[str]
    obeyed: LedgerPosition
    retired: bool
    account: str
    unchanged: _containers.RepeatedScalarFieldContainer[str]
    left: _containers.RepeatedCompositeFieldContainer[LedgerPosition]
    def __init__(self, node: _Optional[_Union[_objects_pb2.Node, _Mapping]] = ..., session: _Optional[str] = ..., sequence: _Optional[int] = ..., ledger_id: _Optional[str] = ..., constellation: _Optional[str] = ..., runs: _Optional[_Iterable[_Union[RunReport, _Mapping]]] = ..., usage: _Optional[_Union[_objects_pb2.Usage, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ..., obeyed: _Optional[_Union[LedgerPosition, _Mapping]] = ..., retired: _Optional[bool] = ..., account: _Optional[str] = ..., unchanged: _Optional[_Iterable[str]] = ..., left: _Optional[_Iterable[_Union[LedgerPosition, _Mapping]]] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = ("constellation", "ledger_id", "report_every", "keep_finished", "keep_files", "logs_refused", "remembers", "standby")
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    LEDGER_ID_FIELD_NUMBER: _ClassVar[int]
    REPORT_EVERY_FIELD_NUMBER: _ClassVar[int]
    KEEP_FINISHED_FIELD_NUMBER: _ClassVar[int]
    KEEP_FILES_FIELD_NUMBER: _ClassVar[int]
    LOGS_REFUSED_FIELD_NUMBER: _ClassVar[int]
    REMEMBERS_FIELD_NUMBER: _ClassVar[int]
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    constellation: str
    ledger_id: str
    report_every: _duration_pb2.Duration
    keep_finished: _duration_pb2.Duration
    keep_files: _duration_pb2.Duration
    logs_refused: _containers.RepeatedScalarFieldContainer[str]
    remembers: bool
    standby: bool
    def __init__(self, constellation: _Optional[str] = ..., ledger_id: _Optional[str] = ..., report_every: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., keep_finished: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., keep_files: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., logs_refused: _Optional[_Iterable[str]] = ..., remembers: _Optional[bool] = ..., standby: _Optional[bool] = ...) -> None: ...

class FollowRequest(_message.Message):
    __slots__ = ("node", "agent", "ledger_id")
    NODE_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    LEDGER_ID_FIELD_NUMBER: _ClassVar[int]
    node: str
    agent: str
    ledger_id: str
    def __init__(self, node: _Optional[str] = ..., agent: _Optional[str] = ..., ledger_id: _Optional[str] = ...) -> None: ...

class Order(_message.Message):
    __slots__ = ("run_id", "capsule", "module", "priority", "images", "user", "may_retry_elsewhere", "cores", "devices", "job_id", "nodes", "access")
    class ImagesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    CAPSULE_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    MAY_RETRY_ELSEWHERE_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    capsule: _objects_pb2.Capsule
    module: _objects_pb2.Module
    priority: int
    images: _containers.ScalarMap[str, str]
    user: str
    may_retry_elsewhere: bool
    cores: _containers.RepeatedScalarFieldContainer[int]
    devices: _containers.RepeatedScalarFieldContainer[str]
    job_id: int
    nodes: _containers.RepeatedScalarFieldContainer[str]
    access: str
    def __init__(self, run_id: _Optional[str] = ..., capsule: _Optional[_Union[_objects_pb2.Capsule, _Mapping]] = ..., module: _Optional[_Union[_objects_pb2.Module, _Mapping]] = ..., priority: _Optional[int] = ..., images: _Optional[_Mapping[str, str]] = ..., user: _Optional[str] = ..., may_retry_elsewhere: _Optional[bool] = ..., cores: _Optional[_Iterable[int]] = ..., devices: _Optional[_Iterable[str]] = ..., job_id: _Optional[int] = ..., nodes: _Optional[_Iterable[str]] = ..., access: _Optional[str] = ...) -> None: ...

class LogRequest(_message.Message):
    __slots__ = ("id", "run_id", "offset", "wait", "session", "consumes")
    ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    CONSUMES_FIELD_NUMBER: _ClassVar[int]
    id: int
    run_id: str
    offset: int
    wait: _duration_pb2.Duration
    session: str
    consumes: bool
    def __init__(self, id: _Optional[int] = ..., run_id: _Optional[str] = ..., offset: _Optional[int] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., session: _Optional[str] = ..., consumes: _Optional[bool] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("id", "run_id", "session", "input", "copy", "control", "offset")
    ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    id: int
    run_id: str
    session: _capsules_pb2.Session
    input: _capsules_pb2.Input
    copy: _capsules_pb2.Copy
    control: _jobs_pb2.Control
    offset: int
    def __init__(self, id: _Optional[int] = ..., run_id: _Optional[str] = ..., session: _Optional[_Union[_capsules_pb2.Session, _Mapping]] = ..., input: _Optional[_Union[_capsules_pb2.Input, _Mapping]] = ..., copy: _Optional[_Union[_capsules_pb2.Copy, _Mapping]] = ..., control: _Optional[_Union[_jobs_pb2.Control, _Mapping]] = ..., offset: _Optional[int] = ...) -> None: ...

class FollowResponse(_message.Message):
    __slots__ = ("log_request", "orders", "more", "forgotten", "only_changes", "withdrawn", "position", "run_request", "superseded")
    LOG_REQUEST_FIELD_NUMBER: _ClassVar[int]
    ORDERS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    FORGOTTEN_FIELD_NUMBER: _ClassVar[int]
    ONLY_CHANGES_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    RUN_REQUEST_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_FIELD_NUMBER: _ClassVar[int]
    log_request: LogRequest
    orders: _containers.RepeatedCompositeFieldContainer[Order]
    more: bool
    forgotten: _containers.RepeatedScalarFieldContainer[str]
    only_changes: bool
    withdrawn: _containers.RepeatedScalarFieldContainer[str]
    position: LedgerPosition
    run_request: RunRequest
    superseded: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, log_request: _Optional[_Union[LogRequest, _Mapping]] = ..., orders: _Optional[_Iterable[_Union[Order, _Mapping]]] = ..., more: _Optional[bool] = ..., forgotten: _Optional[_Iterable[str]] = ..., only_changes: _Optional[bool] = ..., withdrawn: _Optional[_Iterable[str]] = ..., position: _Optional[_Union[LedgerPosition, _Mapping]] = ..., run_request: _Optional[_Union[RunRequest, _Mapping]] = ..., superseded: _Optional[_Iterable[str]] = ...) -> None: ...

class SendLogRequest(_message.Message):
    __slots__ = ("id", "chunk", "error", "node")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    id: int
    chunk: _objects_pb2.LogChunk
    error: str
    node: str
    def __init__(self, id: _Optional[int] = ..., chunk: _Optional[_Union[_objects_pb2.LogChunk, _Mapping]] = ..., error: _Optional[str] = ..., node: _Optional[str] = ...) -> None: ...

class SendLogResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReplyRequest(_message.Message):
    __slots__ = ("id", "node", "error", "is_final", "taken", "part", "result")
    ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    IS_FINAL_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    id: int
    node: str
    error: str
    is_final: bool
    taken: int
    part: _capsules_pb2.FilePart
    result: _jobs_pb2.ControlResult
    def __init__(self, id: _Optional[int] = ..., node: _Optional[str] = ..., error: _Optional[str] = ..., is_final: _Optional[bool] = ..., taken: _Optional[int] = ..., part: _Optional[_Union[_capsules_pb2.FilePart, _Mapping]] = ..., result: _Optional[_Union[_jobs_pb2.ControlResult, _Mapping]] = ...) -> None: ...

class ReplyResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetUploadRequest(_message.Message):
    __slots__ = ("node", "team", "digest", "offset")
    NODE_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    node: str
    team: str
    digest: str
    offset: int
    def __init__(self, node: _Optional[str] = ..., team: _Optional[str] = ..., digest: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class GetUploadResponse(_message.Message):
    __slots__ = ("part",)
    PART_FIELD_NUMBER: _ClassVar[int]
    part: _capsules_pb2.FilePart
    def __init__(self, part: _Optional[_Union[_capsules_pb2.FilePart, _Mapping]] = ...) -> None: ...

class PutResultsRequest(_message.Message):
    __slots__ = ("node", "run_id", "part", "is_log", "is_lacking")
    NODE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    IS_LOG_FIELD_NUMBER: _ClassVar[int]
    IS_LACKING_FIELD_NUMBER: _ClassVar[int]
    node: str
    run_id: str
    part: _capsules_pb2.FilePart
    is_log: bool
    is_lacking: bool
    def __init__(self, node: _Optional[str] = ..., run_id: _Optional[str] = ..., part: _Optional[_Union[_capsules_pb2.FilePart, _Mapping]] = ..., is_log: _Optional[bool] = ..., is_lacking: _Optional[bool] = ...) -> None: ...

class PutResultsResponse(_message.Message):
    __slots__ = ("stored",)
    STORED_FIELD_NUMBER: _ClassVar[int]
    stored: int
    def __init__(self, stored: _Optional[int] = ...) -> None: ...

class GetEarlierResultsRequest(_message.Message):
    __slots__ = ("node", "run_id", "offset")
    NODE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    node: str
    run_id: str
    offset: int
    def __init__(self, node: _Optional[str] = ..., run_id: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class GetEarlierResultsResponse(_message.Message):
    __slots__ = ("part",)
    PART_FIELD_NUMBER: _ClassVar[int]
    part: _capsules_pb2.FilePart
    def __init__(self, part: _Optional[_Union[_capsules_pb2.FilePart, _Mapping]] = ...) -> None: ...

class GetSecretsRequest(_message.Message):
    __slots__ = ("node", "run_id")
    NODE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    node: str
    run_id: str
    def __init__(self, node: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class Provision(_message.Message):
    __slots__ = ("env", "files", "inherited")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    ENV_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    INHERITED_FIELD_NUMBER: _ClassVar[int]
    env: _containers.ScalarMap[str, str]
    files: _containers.ScalarMap[str, bytes]
    inherited: bytes
    def __init__(self, env: _Optional[_Mapping[str, str]] = ..., files: _Optional[_Mapping[str, bytes]] = ..., inherited: _Optional[bytes] = ...) -> None: ...

class GetSecretsResponse(_message.Message):
    __slots__ = ("provisions", "missing")
    PROVISIONS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    provisions: _containers.RepeatedCompositeFieldContainer[Provision]
    missing: str
    def __init__(self, provisions: _Optional[_Iterable[_Union[Provision, _Mapping]]] = ..., missing: _Optional[str] = ...) -> None: ...
