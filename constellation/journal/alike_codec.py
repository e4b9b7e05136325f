"""Converts records that come by the million, and that mostly differ in a few plain fields: their own.

Two protobuf messages laid end to end read as one. So what alike records share is converted once, and only each one's
own fields are converted again. The bytes are an ordinary message, which any reader can parse.
"""

import dataclasses
from collections.abc import Callable, Hashable, Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar, get_type_hints

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from orbit_api import limits, wire
from orbit_api.quick_init import copier_of

T = TypeVar("T")
_Tree = dict[str, "_Tree"]  # Fields by name, each with those within it.


class AlikeCodec(Generic[T]):
    """`own` are the paths of fields that hold text or a number. `read` decodes a record that is like none before."""

    def __init__(
        self, value_type: type[T], message_type: type[Message], own: tuple[str, ...], read: Callable[[bytes], T]
    ) -> None:
        self._message_type = message_type
        self._read = read
        self._tree: _Tree = {}
        for path in own:
            branch = self._tree
            for name in path.split("."):
                branch = branch.setdefault(name, {})
        self._own_type = _type_with_only(self._tree, message_type.DESCRIPTOR, "proto3")
        # proto2 writes zeros out. Merged into a proto3 message, they clear all of its own fields in one call.
        zeros = _type_with_only(self._tree, message_type.DESCRIPTOR, "proto2")(**_values(self._tree, message_type()))
        self._zeros = zeros.SerializeToString()
        self._own_of = attrgetter(*own)
        self._shared_of = attrgetter(*_paths_outside(self._tree, value_type))
        self._copy = copier_of(value_type, *own)
        self._encoded, self._decoded = _Cache(), _Cache()

    def encode(self, record: T) -> bytes:
        shared: bytes | None = self._encoded.get(key := self._shared_of(record))
        if shared is None:
            (message := wire.encode(record, self._message_type)).MergeFromString(self._zeros)
            self._encoded.keep(key, shared := message.SerializeToString(), len(shared))
        own: bytes = self._own_type(**_values(self._tree, record)).SerializeToString()
        return shared + own

    def decode(self, serialized: bytes) -> T:
        message = self._own_type.FromString(serialized)
        own = self._own_of(message)
        message.MergeFromString(self._zeros)
        if like := self._decoded.get(shared := message.SerializeToString()):  # It has kept the unknown fields.
            return self._copy(like, *own)
        self._decoded.keep(shared, record := self._read(serialized), len(shared))
        return record


class _Cache(dict[Hashable, Any]):
    """It starts again when it is full."""

    _bytes = 0

    def keep(self, key: Hashable, value: object, serialized_bytes: int) -> None:
        self._bytes += (weight := wire.DECODED_GROWTH * serialized_bytes)
        if self._bytes > limits.CACHE_BYTES:
            self._bytes = weight
            self.clear()
        self[key] = value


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
    file = descriptor_pb2.FileDescriptorProto(name="own.proto", syntax=syntax)

    def add(tree: _Tree, descriptor: Any) -> str:
        fields = file.message_type.add(name=descriptor.name).field
        for name, inner in tree.items():
            field = descriptor.fields_by_name[name]
            type_name = add(inner, field.message_type) if inner else None
            fields.add(name=name, number=field.number, type=field.type, type_name=type_name, label="LABEL_OPTIONAL")
        return f".{descriptor.name}"

    add(tree, descriptor)
    added = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return GetMessageClass(added.message_types_by_name[descriptor.name])
