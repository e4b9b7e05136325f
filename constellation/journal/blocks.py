"""The stored form of records: MessagePack blocks that each hold one kind of record.

Most kinds store a protobuf message for each record. Missions and capsules number in the millions and differ in few
fields, so a block stores those fields as columns, plus one message for each distinct combination of the other fields.
"""

import itertools
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf.message import Message
from msgspec import Struct, msgpack
from msgspec.structs import replace

from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.receipts import Receipt
from constellation.core.ledger.records import IdOffset, StoredCapsule, StoredMission, StoredStop
from constellation.core.ledger.use import TeamUse
from orbit_api import wire
from orbit_api.model.downtime import Downtime
from orbit_api.model.history import EndedRun
from orbit_api.model.keys import CapsuleKey, MissionKey, new_key
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.records import AdmittedMission, Capsule, MovedMission, Standing, StoppingRun
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives.memory import BoundedDict
from orbit_api.v1 import history_pb2, objects_pb2 as pb

_ROWS = 4096  # Rows per block.


class Layout(NamedTuple):
    """How a kind of record is stored. `key` returns a string or a tuple. Names have no slash, so keys can use one."""

    kind: str
    message_type: type[Message]
    key: Callable[[Any], Hashable]


def _in_team(record: Any) -> str:
    return f"{record.team}/{record.name}"


LAYOUTS: dict[type, Layout] = {
    Standing: Layout("standing", pb.Standing, lambda _: ""),
    IdOffset: Layout("id_offset", pb.IdOffset, lambda _: ""),
    Node: Layout("node", pb.Node, attrgetter("name")),
    Quota: Layout("quota", pb.Quota, _in_team),
    LimitRange: Layout("limit_range", pb.LimitRange, _in_team),
    PriorityClass: Layout("priority_class", pb.PriorityClass, attrgetter("name")),
    Downtime: Layout("downtime", pb.Downtime, attrgetter("name")),
    Autoscaler: Layout("autoscaler", pb.Autoscaler, _in_team),
    FairShare: Layout("fair_share", pb.FairShare, attrgetter("team")),
    Secret: Layout("secret", pb.Secret, _in_team),
    ConfigMap: Layout("config_map", pb.ConfigMap, _in_team),
    DisruptionBudget: Layout("disruption_budget", pb.DisruptionBudget, _in_team),
    MovedMission: Layout("moved_mission", pb.MovedMission, _in_team),
    StoredMission: Layout("mission", pb.AdmittedMission, attrgetter("key")),
    StoredCapsule: Layout("capsule", pb.Capsule, attrgetter("key")),
    StoredStop: Layout("stopping_run", pb.StoppingRun, lambda each: f"{'/'.join(each.key[0])}/{each.key[1]}"),
    Receipt: Layout("receipt", pb.Receipt, attrgetter("key")),
    TeamUse: Layout("use", pb.TeamUse, attrgetter("team")),
    EndedRun: Layout("ended_run", history_pb2.EndedRun, lambda each: f"{each.index}/{each.position}"),
    Checkpoint: Layout("checkpoint", pb.Checkpoint, attrgetter("key")),
}
TYPES = {layout.kind: record_type for record_type, layout in LAYOUTS.items()}
_PUBLIC: dict[type, type] = {StoredMission: AdmittedMission, StoredCapsule: Capsule, StoredStop: StoppingRun}
_COLUMNS: dict[type, tuple[str, ...]] = {
    StoredMission: ("version", "first_version", "queued_s", "submitted_s"),
    StoredCapsule: ("count", "node", "batch", "run", "queued_s", "placed_s"),
}


class _Block(Struct, array_like=True, gc=False):
    """`columns` holds each row's index into `messages`, then the parts of its key, then the fields in `_COLUMNS`."""

    kind: str
    messages: list[bytes] = []
    columns: list[list[int | float | str]] = []
    deleted: list[str | tuple[str, ...]] = []


class Contents(NamedTuple):
    record_type: type
    records: Sequence[Any]
    deleted: Sequence[Hashable]


_read_block = msgpack.Decoder(_Block).decode
_messages, _templates = BoundedDict[Hashable, bytes](), BoundedDict[tuple[type, bytes], Any]()


def blocks_of(contents: Contents) -> Iterator[bytes]:
    record_type, records, deleted = contents
    kind = LAYOUTS[record_type].kind
    if deleted:
        yield msgpack.encode(_Block(kind, deleted=list(deleted)))  # type: ignore[arg-type]
    for start in range(0, len(records), _ROWS):
        some = records[start : start + _ROWS]
        if record_type in _COLUMNS:
            yield msgpack.encode(_Block(kind, *_as_columns(record_type, some)))
        else:
            yield msgpack.encode(_Block(kind, [_message_of(each).SerializeToString() for each in some]))


def contents_of(data: bytes | memoryview, missions: Sequence[Mapping[Any, StoredMission]]) -> Contents:
    """Decodes a block. To save memory, capsules reuse the keys of the `missions` that have been read so far."""
    record_type = TYPES[(block := _read_block(data)).kind]
    if not block.columns:
        read = LAYOUTS[record_type].message_type.FromString
        return Contents(record_type, [record_in(record_type, read(each)) for each in block.messages], block.deleted)
    templates = [_templates.get((record_type, each)) or _template_in(record_type, each) for each in block.messages]
    columns: list[Any] = [
        map(dict[Any, Any]().setdefault, each, each) for each in block.columns
    ]  # Equal values share memory.
    rows = zip(map(templates.__getitem__, columns[0]), *columns[1:], strict=True)
    return Contents(record_type, _missions(rows) if record_type is StoredMission else _capsules(rows, *missions), ())


def record_in(record_type: type, message: Message) -> Any:
    record: Any = wire.decode(_PUBLIC.get(record_type, record_type), message)
    return record_type.of(record) if record_type in _PUBLIC else record  # type: ignore[attr-defined]


def _message_of(record: Any) -> Any:
    return wire.encode(record.public() if type(record) in _PUBLIC else record, LAYOUTS[type(record)].message_type)


def _as_columns(record_type: Any, records: Sequence[Any]) -> tuple[list[bytes], list[Any]]:
    numbers: dict[Hashable, int] = {}
    column = [numbers.setdefault(shared, len(numbers)) for shared in map(_SHARED[record_type], records)]
    samples = dict(zip(column, records, strict=True))
    messages = [_messages.get(shared) or _shared_message(shared, samples[n]) for shared, n in numbers.items()]
    own = map(attrgetter(*_COLUMNS[record_type]), records)
    return messages, [column, *zip(*(each.key for each in records), strict=True), *zip(*own, strict=True)]


def _shared_message(shared: Hashable, sample: StoredMission | StoredCapsule) -> bytes:
    message = _message_of(sample)
    for name in set(_COLUMNS[type(sample)]).intersection(message.DESCRIPTOR.fields_by_name):
        message.ClearField(name)
    if isinstance(sample, StoredMission):
        message.mission.name = message.mission.team = ""
    else:
        message.team = message.mission = message.module = message.slot = ""
    data: bytes = message.SerializeToString()
    _messages.put(shared, data, wire.DECODED_GROWTH * len(data))
    return data


def _template_in(record_type: type, data: bytes) -> Any:
    message: Any = LAYOUTS[record_type].message_type.FromString(data)
    if record_type is StoredMission:  # The template needs a name, which must not be that of a Mission it waits for.
        mission = message.mission
        taken = {*mission.after, *mission.after_any, *(each.mission for each in mission.job.conditions)}
        message.mission.name = next(itertools.filterfalse(taken.__contains__, map(str, itertools.count())))
    _templates.put((record_type, data), template := record_in(record_type, message), wire.DECODED_GROWTH * len(data))
    return template


def _missions(rows: Iterator[Any]) -> list[StoredMission]:
    return [
        replace(
            template,
            key=new_key(MissionKey, (sys.intern(team), name)),
            version=version,
            first_version=first_version,
            queued_s=queued_s,
            submitted_s=submitted_s,
        )
        for template, team, name, version, first_version, queued_s, submitted_s in rows
    ]


def _capsules(
    rows: Iterator[Any], latest: Mapping[Any, StoredMission], earlier: Mapping[Any, StoredMission]
) -> list[StoredCapsule]:
    capsules = []
    for template, team, name, module, slot, count, node, batch, run, queued_s, placed_s in rows:
        admitted = latest.get((team, name)) or earlier.get((team, name))
        mission = admitted.key if admitted else MissionKey(team, name)
        key = new_key(CapsuleKey, (*mission, module, slot))
        capsules.append(
            replace(
                template,
                key=key,
                mission_key=mission,
                count=count,
                node=sys.intern(node),
                batch=batch,
                run=run,
                queued_s=queued_s,
                placed_s=placed_s,
            )
        )
    return capsules


_SHARED = {
    kind: attrgetter(*(each for each in kind.__struct_fields__ if each not in ("key", "mission_key", *_COLUMNS[kind])))
    for kind in (StoredMission, StoredCapsule)
}
