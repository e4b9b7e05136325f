"""Decodes only the changed parts of reports. Lists and maps are most of the work, and they rarely change."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, get_args, get_type_hints

from google.protobuf import descriptor_pb2
from google.protobuf.message import Message

from orbit_api import wire
from orbit_api.primitives.checks import check_size
from orbit_api.primitives.errors import InvalidInput

T = TypeVar("T")


class _Last(NamedTuple):
    value: Any
    digest: int  # A hash of the whole report except its sequence.
    collections: bytes  # Its lists and maps, as they were sent.


class ReportDecoder(Generic[T]):
    """Keeps the last report of each Constellation in `members`. `most_items` is checked before items are decoded."""

    def __init__(
        self,
        value_type: type[T],
        message_type: type[Message],
        members: Collection[str],
        most_bytes: int,
        most_items: Mapping[str, int],
    ) -> None:
        self._most_items = most_items
        self._most_bytes = most_bytes
        self._value_type = value_type
        self._members = members
        self._unparsed = _with_unparsed_items(message_type)
        self._item_types = {name: get_args(hint)[:1] for name, hint in get_type_hints(value_type).items()}
        self._fields = list(self._unparsed.DESCRIPTOR.fields_by_name)
        self._last: dict[str, _Last] = {}

    def read(self, name: str, message: Any) -> T:
        """Decodes a report from the Constellation `name`. Raises InvalidInput."""
        if len(self._last) > 2 * len(self._members):
            self._last = {name: last for name, last in self._last.items() if name in self._members}
        if len(serialized := _without_sequence(message)) > self._most_bytes:
            wire.check_bytes(message, self._most_bytes)
        if (last := self._last.get(name)) and last.digest == hash(serialized):
            again: T = _with_sequence(last.value, message.sequence)
            return again
        for field, most in self._most_items.items():
            check_size(getattr(message, field), most, field)
        (unparsed := self._unparsed.FromString(serialized)).DiscardUnknownFields()
        collections, known = unparsed.SerializeToString(), dict[str, object]()
        if last and last.collections == collections:
            known = {field: getattr(last.value, field) for field in self._fields}
        elif last:
            known = dict(self._kept(last, message, unparsed))
        value = wire.decode(self._value_type, message, **known)
        self._last[name] = _Last(value, hash(serialized), collections)
        return value

    def _kept(self, last: _Last, message: Message, unparsed: Any) -> Iterator[tuple[str, object]]:
        """Yields the fields that can be reused from the last report, in whole or in part."""
        for field, items in self._unparsed.FromString(last.collections).ListFields():
            name, before, now = field.name, items[:], getattr(unparsed, field.name)[:]
            if now == before:
                yield name, getattr(last.value, name)
            elif self._item_types[name]:
                by_bytes = dict(zip(before, getattr(last.value, name), strict=True))
                yield name, self._items(name, getattr(message, name), now, by_bytes)

    def _items(self, field: str, messages: Sequence[Message], raw: list[bytes], known: dict[bytes, Any]) -> object:
        items = list(map(known.get, raw))
        for position in [position for position, item in enumerate(items) if item is None]:
            try:
                items[position] = wire.decode(self._item_types[field][0], messages[position])
            except InvalidInput as error:
                raise error.within(field, position) from None
        return tuple(items)


def _without_sequence(message: Any) -> bytes:
    sequence, message.sequence = message.sequence, 0
    serialized: bytes = message.SerializeToString()
    message.sequence = sequence
    return serialized


def _with_unparsed_items(message_type: type[Message]) -> Any:
    """A type that reads the same bytes, but has only the lists of messages and the maps, with each item as bytes."""
    file = descriptor_pb2.FileDescriptorProto(name="unparsed.proto")
    fields = file.message_type.add(name="Unparsed").field
    descriptor: Any = message_type.DESCRIPTOR
    for each in descriptor.fields:
        if each.message_type and each.is_repeated:
            fields.add(name=each.name, number=each.number, type="TYPE_BYTES", label="LABEL_REPEATED")
    return wire.message_type_in(file, "Unparsed")


def _with_sequence(report: T, sequence: int) -> T:
    """Copies a report with a new sequence. It skips the validation of `replace`, as no rule involves that field."""
    again = copy.copy(report)
    object.__setattr__(again, "sequence", sequence)
    return again
