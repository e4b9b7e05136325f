from orbit_api.v1 import capsules_pb2 as _capsules_pb2
from orbit_api.v1 import objects_pb2 as _objects_pb2
from orbit_api.v1 import reasons_pb2 as _reasons_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Taken(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TAKEN_UNSPECIFIED: _ClassVar[Taken]
    TAKEN_YES: _ClassVar[Taken]
    TAKEN_NO: _ClassVar[Taken]
    TAKEN_UNKNOWN: _ClassVar[Taken]
TAKEN_UNSPECIFIED: Taken
TAKEN_YES: Taken
TAKEN_NO: Taken
TAKEN_UNKNOWN: Taken

class ListMovableRequest(_message.Message):
    __slots__ = ("team", "mission")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ...) -> None: ...

class Movable(_message.Message):
    __slots__ = ("admitted", "constellation", "stays", "stays_code", "is_own")
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    STAYS_FIELD_NUMBER: _ClassVar[int]
    STAYS_CODE_FIELD_NUMBER: _ClassVar[int]
    IS_OWN_FIELD_NUMBER: _ClassVar[int]
    admitted: _objects_pb2.AdmittedMission
    constellation: str
    stays: str
    stays_code: _reasons_pb2.Reason
    is_own: bool
    def __init__(self, admitted: _Optional[_Union[_objects_pb2.AdmittedMission, _Mapping]] = ..., constellation: _Optional[str] = ..., stays: _Optional[str] = ..., stays_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ..., is_own: _Optional[bool] = ...) -> None: ...

class ListMovableResponse(_message.Message):
    __slots__ = ("work",)
    WORK_FIELD_NUMBER: _ClassVar[int]
    work: _containers.RepeatedCompositeFieldContainer[Movable]
    def __init__(self, work: _Optional[_Iterable[_Union[Movable, _Mapping]]] = ...) -> None: ...

class OfferRequest(_message.Message):
    __slots__ = ("admitted",)
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    admitted: _objects_pb2.AdmittedMission
    def __init__(self, admitted: _Optional[_Union[_objects_pb2.AdmittedMission, _Mapping]] = ...) -> None: ...

class OfferResponse(_message.Message):
    __slots__ = ("constellation", "ledger_id", "index", "standbys", "objection", "lacks_room", "objection_code")
    CONSTELLATION_FIELD_NUMBER: _ClassVar[int]
    LEDGER_ID_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    STANDBYS_FIELD_NUMBER: _ClassVar[int]
    OBJECTION_FIELD_NUMBER: _ClassVar[int]
    LACKS_ROOM_FIELD_NUMBER: _ClassVar[int]
    OBJECTION_CODE_FIELD_NUMBER: _ClassVar[int]
    constellation: str
    ledger_id: str
    index: int
    standbys: _containers.RepeatedScalarFieldContainer[str]
    objection: str
    lacks_room: bool
    objection_code: _reasons_pb2.Reason
    def __init__(self, constellation: _Optional[str] = ..., ledger_id: _Optional[str] = ..., index: _Optional[int] = ..., standbys: _Optional[_Iterable[str]] = ..., objection: _Optional[str] = ..., lacks_room: _Optional[bool] = ..., objection_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class ReadUploadRequest(_message.Message):
    __slots__ = ("team", "digest", "offset")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    team: str
    digest: str
    offset: int
    def __init__(self, team: _Optional[str] = ..., digest: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class ReadUploadResponse(_message.Message):
    __slots__ = ("part",)
    PART_FIELD_NUMBER: _ClassVar[int]
    part: _capsules_pb2.FilePart
    def __init__(self, part: _Optional[_Union[_capsules_pb2.FilePart, _Mapping]] = ...) -> None: ...

class BeginHandoverRequest(_message.Message):
    __slots__ = ("team", "mission", "version", "handover")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    version: int
    handover: _objects_pb2.Handover
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., version: _Optional[int] = ..., handover: _Optional[_Union[_objects_pb2.Handover, _Mapping]] = ...) -> None: ...

class BeginHandoverResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class TakeOverRequest(_message.Message):
    __slots__ = ("work", "withdraw")
    WORK_FIELD_NUMBER: _ClassVar[int]
    WITHDRAW_FIELD_NUMBER: _ClassVar[int]
    work: Movable
    withdraw: bool
    def __init__(self, work: _Optional[_Union[Movable, _Mapping]] = ..., withdraw: _Optional[bool] = ...) -> None: ...

class TargetAnswer(_message.Message):
    __slots__ = ("taken", "reason", "reason_code")
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    taken: Taken
    reason: str
    reason_code: _reasons_pb2.Reason
    def __init__(self, taken: _Optional[_Union[Taken, str]] = ..., reason: _Optional[str] = ..., reason_code: _Optional[_Union[_reasons_pb2.Reason, str]] = ...) -> None: ...

class TakeOverResponse(_message.Message):
    __slots__ = ("answer",)
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    answer: TargetAnswer
    def __init__(self, answer: _Optional[_Union[TargetAnswer, _Mapping]] = ...) -> None: ...

class EndHandoverRequest(_message.Message):
    __slots__ = ("team", "mission", "request_id", "answer")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    request_id: str
    answer: TargetAnswer
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., request_id: _Optional[str] = ..., answer: _Optional[_Union[TargetAnswer, _Mapping]] = ...) -> None: ...

class EndHandoverResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class DecideHandoverRequest(_message.Message):
    __slots__ = ("team", "mission", "request_id", "copy")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    request_id: str
    copy: str
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., request_id: _Optional[str] = ..., copy: _Optional[str] = ...) -> None: ...

class DecideHandoverResponse(_message.Message):
    __slots__ = ("copy",)
    COPY_FIELD_NUMBER: _ClassVar[int]
    copy: str
    def __init__(self, copy: _Optional[str] = ...) -> None: ...

class ReceiveCopyRequest(_message.Message):
    __slots__ = ("admitted",)
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    admitted: _objects_pb2.AdmittedMission
    def __init__(self, admitted: _Optional[_Union[_objects_pb2.AdmittedMission, _Mapping]] = ...) -> None: ...

class ReceiveCopyResponse(_message.Message):
    __slots__ = ("outcome", "copy")
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    copy: str
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ..., copy: _Optional[str] = ...) -> None: ...

class EndArrivalRequest(_message.Message):
    __slots__ = ("team", "mission", "request_id", "copy")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    COPY_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    request_id: str
    copy: str
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ..., request_id: _Optional[str] = ..., copy: _Optional[str] = ...) -> None: ...

class EndArrivalResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...

class ForgetMoveRequest(_message.Message):
    __slots__ = ("team", "mission")
    TEAM_FIELD_NUMBER: _ClassVar[int]
    MISSION_FIELD_NUMBER: _ClassVar[int]
    team: str
    mission: str
    def __init__(self, team: _Optional[str] = ..., mission: _Optional[str] = ...) -> None: ...

class ForgetMoveResponse(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: _objects_pb2.Outcome
    def __init__(self, outcome: _Optional[_Union[_objects_pb2.Outcome, _Mapping]] = ...) -> None: ...
