from orbit_api.v1 import objects_pb2 as _objects_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetRolloutRequest(_message.Message):
    __slots__ = ("mission", "team")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ...) -> None: ...

class RolloutStatus(_message.Message):
    __slots__ = ("module", "version", "replicas", "updated", "available", "old", "waiting_for", "has_failed", "waiting_code")
    MODULE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    HAS_FAILED_FIELD_NUMBER: _ClassVar[int]
    WAITING_CODE_FIELD_NUMBER: _ClassVar[int]
    module: str
    version: int
    replicas: int
    updated: int
    available: int
    old: int
    waiting_for: str
    has_failed: bool
    waiting_code: _reasons_pb2.Reason
    def __init__(self, module: _Optional[str] = ..., version: _Optional[int] = ..., replicas: _Optional[int] = ..., updated: _Optional[int] = ..., available: _Optional[int] = ..., old: _Optional[int] = ..., waiting_for: _Optional[str] = ..., has_failed: _Optional[bool] = ..., waiting_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class GetRolloutResponse(_message.Message):
    __slots__ = ("modules",)
    MODULES_FIELD_NUMBER: _ClassVar[int]
    modules: _containers.RepeatedCompositeFieldContainer[RolloutStatus]
    def __init__(self, modules: _Optional[_Iterable[_Union[RolloutStatus, _Mapping]]] = ...) -> None: ...

class ListVersionsRequest(_message.Message):
    __slots__ = ("mission", "team")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ...) -> None: ...

class ListVersionsResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: _objects_pb2.ServiceVersion
    def __init__(self, version: _Optional[_Union[_objects_pb2.ServiceVersion, _Mapping]] = ...) -> None: ...

class UndoRolloutRequest(_message.Message):
    __slots__ = ("mission", "team", "to_version", "request_id", "user")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    TO_VERSION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    to_version: int
    request_id: str
    user: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., to_version: _Optional[int] = ..., request_id: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...

class UndoRolloutResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class RestartServiceRequest(_message.Message):
    __slots__ = ("mission", "team", "request_id", "user")
    MISSION_FIELD_NUMBER: _ClassVar[int]
    TEAM_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    mission: str
    team: str
    request_id: str
    user: str
    def __init__(self, mission: _Optional[str] = ..., team: _Optional[str] = ..., request_id: _Optional[str] = ..., user: _Optional[str] = ...) -> None: ...

class RestartServiceResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class ListEndpointsRequest(_message.Message):
    __slots__ = ("team", "mission", "port_name")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    PORT_NAME_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    port_name: str
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., port_name: _Optional[str] = ...) -> None: ...

class ServiceEndpoint(_message.Message):
    __slots__ = ("team", "mission", "module", "port_name", "capsule", "node", "host", "port")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    MODULE_FIELD_NUMBER: _ClassVar[int]
    PORT_NAME_FIELD_NUMBER: _ClassVar[int]
    CAPSULE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    module: str
    port_name: str
    capsule: str
    node: str
    host: str
    port: int
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., module: _Optional[str] = ..., port_name: _Optional[str] = ..., capsule: _Optional[str] = ..., node: _Optional[str] = ..., host: _Optional[str] = ..., port: _Optional[int] = ...) -> None: ...

class ListEndpointsResponse(_message.Message):
    __slots__ = ("endpoints",)
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    endpoints: _containers.RepeatedCompositeFieldContainer[ServiceEndpoint]
    def __init__(self, endpoints: _Optional[_Iterable[_Union[ServiceEndpoint, _Mapping]]] = ...) -> None: ...
