"""The stored format: each record is one row of (kind, key, protobuf bytes)."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, Message

from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.ledger.receipts import Receipt
from constellation.core.ledger.state import TEAM_TABLES, State
from constellation.core.ledger.use import TeamUse
from constellation.journal.alike_codec import AlikeCodec
from constellation.journal.bulk_load import bulk_load
from constellation.journal.errors import JournalError
from orbit_api import wire
from orbit_api.model.history import EndedRun
from orbit_api.model.keys import new_key
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.records import AdmittedMission, Capsule, MovedMission, Standing, StoppingRun
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives.errors import InvalidInput
from orbit_api.v1 import history_pb2, objects_pb2 as pb

FORMAT_VERSION = 3


class RowKey(NamedTuple):
    kind: str
    key: str


Rows = dict[RowKey, bytes]
Values = Callable[[str], Iterable[bytes]]  # Those stored of one kind, in the order in which they were first written.


class RowLayout(NamedTuple):
    kind: str
    message_type: type[Message]
    key: Callable[[Any], str]  # Names have no slash, so joining with one is unambiguous.


# In the order in which they must be loaded: a capsule needs its node and its Mission.
LAYOUTS: dict[type, RowLayout] = {
    Standing: RowLayout("standing", pb.Standing, lambda _: ""),
    Node: RowLayout("node", pb.Node, lambda node: node.name),
    Quota: RowLayout("quota", pb.Quota, lambda quota: f"{quota.team}/{quota.name}"),
    LimitRange: RowLayout("limit_range", pb.LimitRange, lambda each: f"{each.team}/{each.name}"),
    PriorityClass: RowLayout("priority_class", pb.PriorityClass, lambda each: each.name),
    Autoscaler: RowLayout("autoscaler", pb.Autoscaler, lambda each: f"{each.team}/{each.name}"),
    FairShare: RowLayout("fair_share", pb.FairShare, lambda each: each.team),
    Secret: RowLayout("secret", pb.Secret, lambda each: f"{each.team}/{each.name}"),
    ConfigMap: RowLayout("config_map", pb.ConfigMap, lambda each: f"{each.team}/{each.name}"),
    DisruptionBudget: RowLayout("disruption_budget", pb.DisruptionBudget, lambda each: f"{each.team}/{each.name}"),
    AdmittedMission: RowLayout("mission", pb.AdmittedMission, lambda admitted: "/".join(admitted.key)),
    Capsule: RowLayout("capsule", pb.Capsule, lambda capsule: "/".join(capsule.key)),
    StoppingRun: RowLayout(
        "stopping_run", pb.StoppingRun, lambda each: f"{'/'.join(each.capsule.key)}/{each.capsule.run}"
    ),
    MovedMission: RowLayout("moved_mission", pb.MovedMission, lambda note: "/".join(note.key)),
    Receipt: RowLayout("receipt", pb.Receipt, lambda receipt: receipt.key),
    TeamUse: RowLayout("use", pb.TeamUse, lambda each: each.team),
    EndedRun: RowLayout("ended_run", history_pb2.EndedRun, lambda each: f"{each.index}/{each.position}"),
    Checkpoint: RowLayout("checkpoint", pb.Checkpoint, lambda each: each.key),
}
_PRIVATE = Receipt, TeamUse, EndedRun, Checkpoint
PUBLIC = {record_type: layout.kind for record_type, layout in LAYOUTS.items() if record_type not in _PRIVATE}
_TYPES = {layout.kind: record_type for record_type, layout in LAYOUTS.items()}


def net_changes(entries: Iterable[Entry]) -> tuple[Rows, set[RowKey]]:
    """The last value of each row that is left, and the rows to delete first.

    One that was deleted and made again is in both, and so moves to the end, as it has in the ledger.
    """
    written: dict[RowKey, object] = {}
    deleted: set[RowKey] = set()
    for entry in entries:
        changes: list[tuple[RowKey, object]] = [
            (_row_of(event.record), None if event.deleted else event.record) for event in entry.commit.events
        ]
        if entry.receipt:
            changes.append((_row_of(entry.receipt), entry.receipt))
        if any(entry.use) or any(entry.history) or entry.checkpoints:
            changes += [(_row_of(each), each) for each in (*entry.use.written, *entry.history.written)]
            changes += [(_row_of(each), None) for each in (*entry.use.forgotten, *entry.history.archived)]
            changes += [(_row_of(each), each if each.data else None) for each in entry.checkpoints]
        changes += [(_row_of(receipt), None) for receipt in entry.expired]
        for row, record in changes:
            if record is None:
                written.pop(row, None)
                deleted.add(row)
            else:
                written[row] = record
    return {row: _to_bytes(record) for row, record in written.items()}, deleted


def records_of(ledger: Ledger) -> list[object]:
    """All that it holds now. They are immutable, so they can be encoded while the ledger moves on."""
    state = ledger.state
    by_team = [each for kind in TEAM_TABLES for each in state.by_team(kind).values()]
    tables: list[dict[Any, Any]] = [state.nodes, *by_team, state.priority_classes, state.fair_shares, state.missions]
    return [
        state.standing,
        *(each for table in tables for each in table.values()),
        *state.all_capsules(),
        *state.stopping.all(),
        *state.moved.values(),
        *ledger.receipts,
        *ledger.use,
        *ledger.history.unarchived,
        *ledger.checkpoints.values(),
    ]


def rows_of(records: Iterable[object]) -> Rows:
    return {_row_of(each): _to_bytes(each) for each in records}


def state_of(values_of: Values, source: object) -> State:
    state = State()
    with bulk_load(), _reading(source):
        for record_type in PUBLIC:
            state.write_all(_read(record_type, values_of))
    return state


def ledger_of(index: int, values_of: Values, source: object, state: State | None = None) -> Ledger:
    """A `state` that is given is not read again."""
    state = state or state_of(values_of, source)
    with bulk_load(), _reading(source):
        return Ledger(index, state, *(_read(each, values_of) for each in _PRIVATE))


def record_in(row: RowKey, value: bytes, source: object) -> Any:
    with _reading(source):
        return _decoder(_TYPES[row.kind])(value)


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except (DecodeError, InvalidInput) as error:
        raise JournalError(f"{source} is damaged: {error}") from None
    except KeyError as error:
        raise JournalError(f"{source} is damaged: a capsule refers to {error}, which is gone") from None


def _read(record_type: type, values_of: Values) -> Iterator[Any]:
    return map(_decoder(record_type), values_of(LAYOUTS[record_type].kind))


def _row_of(record: object) -> RowKey:
    layout = LAYOUTS[type(record)]
    return new_key(RowKey, (layout.kind, layout.key(record)))


def _decoder(record_type: type) -> Callable[[bytes], Any]:
    return _ALIKE[record_type].decode if record_type in _ALIKE else partial(_from_bytes, record_type)


def _from_bytes(record_type: type, value: bytes) -> Any:
    return wire.decode(record_type, LAYOUTS[record_type].message_type.FromString(value))


def _to_bytes(record: object) -> bytes:
    if codec := _ALIKE.get(type(record)):
        return codec.encode(record)
    return wire.encode(record, LAYOUTS[type(record)].message_type).SerializeToString()


_ALIKE: dict[type, AlikeCodec[Any]] = {
    record_type: AlikeCodec(record_type, LAYOUTS[record_type].message_type, varying, partial(_from_bytes, record_type))
    for record_type, varying in (
        (Capsule, ("team", "mission", "slot", "node", "batch", "run", "queued_s", "placed_s")),
        (AdmittedMission, ("mission.name", "mission.team", "version", "first_version", "queued_s")),
    )
}
