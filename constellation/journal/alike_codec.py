"""Converts records to bytes and back, with a cache for the fields that many records share.

Capsules and Missions come by the million, and most differ only in a few fields, such as their names. Two protobuf
messages laid end to end read as one, so the shared and the varying fields can be converted apart. The bytes are an
ordinary message, which any reader can parse.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar, get_type_hints

from google.protobuf import descriptor_pb2
from google.protobuf.message import Message

from orbit_api import wire
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.memory import BoundedDict
from orbit_api.primitives.quick_init import copier_of

T = TypeVar("T")
_Tree = dict[str, "_Tree"]  # Fields by name, each with those within it.


class AlikeCodec(Generic[T]):
    """`varying` are paths of fields that hold text or a number. `read` decodes a record that is like none before."""

    def __init__(
        self, value_type: type[T], message_type: type[Message], varying: tuple[str, ...], read: Callable[[bytes], T]
    ) -> None:
        self._message_type = message_type
        self._read = read
        self._tree: _Tree = {}
        for path in varying:
            branch = self._tree
            for name in path.split("."):
                branch = branch.setdefault(name, {})
        self._varying_type = _type_with_only(self._tree, message_type.DESCRIPTOR, "proto3")
        # proto2 writes zeros out. Merged into a proto3 message, they clear its varying fields in one call.
        zeros = _type_with_only(self._tree, message_type.DESCRIPTOR, "proto2")(**_values(self._tree, message_type()))
        self._zeros = zeros.SerializeToString()
        self._varying_of = attrgetter(*varying)
        self._shared_of = attrgetter(*_paths_outside(self._tree, value_type))
        self._copy = copier_of(value_type, *varying)
        self._encoded, self._decoded = BoundedDict[Hashable, bytes](), BoundedDict[bytes, T]()

    def encode(self, record: T) -> bytes:
        if (shared := self._encoded.get(key := self._shared_of(record))) is None:
            (message := wire.encode(record, self._message_type)).MergeFromString(self._zeros)
            self._encoded.put(key, shared := message.SerializeToString(), wire.DECODED_GROWTH * len(shared))
        varying: bytes = self._varying_type(**_values(self._tree, record)).SerializeToString()
        return shared + varying

    def decode(self, serialized: bytes) -> T:
        message = self._varying_type.FromString(serialized)
        varying = self._varying_of(message)
        message.MergeFromString(self._zeros)
        shared = message.SerializeToString()  # A message keeps the fields that its type does not know.
        if template := self._decoded.get(shared):
            try:
                return self._copy(template, *varying)
            except InvalidInput:  # A field that is left out may have a default.
                return self._read(serialized)
        self._decoded.put(shared, record := self._read(serialized), wire.DECODED_GROWTH * len(shared))
        return record


def _values(tree: _Tree, value: object) -> dict[str, object]:
    return {
        name: _values(inner, getattr(value, name)) if inner else getattr(value, name) for name, inner in tree.items()
    }


def _paths_outside(tree: _Tree, value_type: type) -> Iterator[str]:
    for name in (each.name for each in dataclasses.fields(value_type)):
        if name not in tree:
            yield name
        elif tree[name]:
            yield from (f"{name}.{path}" for path in _paths_outside(tree[name], get_type_hints(value_type)[name]))


def _type_with_only(tree: _Tree, descriptor: Any, syntax: str) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="varying.proto", syntax=syntax)

    def add(tree: _Tree, descriptor: Any) -> str:
        fields = file.message_type.add(name=descriptor.name).field
        for name, inner in tree.items():
            field = descriptor.fields_by_name[name]
            type_name = add(inner, field.message_type) if inner else None
            fields.add(name=name, number=field.number, type=field.type, type_name=type_name, label="LABEL_OPTIONAL")
        return f".{descriptor.name}"

    add(tree, descriptor)
    return wire.message_type_in(file, descriptor.name)
