"""Converts between model values and protobuf messages.

A dataclass and its message have the same field names, so the conversion is read off the two of them,
and a new field is added in those two places only. A field that a message leaves out takes the dataclass's
default. A union of dataclasses is a oneof whose members are named after their classes.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import cache, lru_cache, partial
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from orbit_api.model.hints import Hint
from orbit_api.model.mission import Module
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.primitives.memory import bounded_cache

T = TypeVar("T")
M = TypeVar("M", bound=Message)
_Convert = Callable[[Any], Any]
_SHARED_BYTES = 4096
DECODED_GROWTH = 20  # A decoded value takes about this many times the bytes of its message.


class _Codec(NamedTuple):
    """How one field is converted. None means that the value is used as it is."""

    encode: _Convert | None
    decode: _Convert | None
    zero: Any  # The value of a field that is left out and has no default. MISSING makes it required.


class _Plan(NamedTuple):
    encoders: list[tuple[str, Any, _Convert | None]]  # A field's name, the value to leave out, and its conversion.
    # By the value's type: the oneof member's name, and its conversion.
    oneofs: list[tuple[str, dict[type, tuple[str, Any]]]]
    decoders: dict[Any, tuple[str, _Convert | None]]  # By descriptor: the field's name, and its conversion.
    zeros: dict[str, Any]  # The values of fields that are left out and have no default.
    required: list[str]
    value_type: type


def encode(value: object, message_type: type[M]) -> M:
    return message_type(**_fields_of(value, _plan(type(value), message_type.DESCRIPTOR)))  # type: ignore[arg-type]


def decode(value_type: type[T], message: Message, **given: object) -> T:
    """Raises InvalidInput, with the path to the field, for a message that breaks the value's rules.

    Fields that are `given` are not read.
    """
    value: T = _value_of(_plan(value_type, message.DESCRIPTOR), message, given)  # type: ignore[arg-type]
    return value


def decode_all(value_type: type[T], messages: Iterable[Message], field: str) -> tuple[T, ...]:
    return tuple(decode_each(value_type, messages, field))


def decode_each(value_type: type[T], messages: Iterable[Message], field: str) -> Iterator[T]:
    for position, message in enumerate(messages):
        try:
            yield decode(value_type, message)
        except InvalidInput as error:
            raise error.within(position).within(field) from None


def pages(messages: Iterable[M]) -> Iterator[list[M]]:
    """Groups messages so that each group fits in one gRPC message."""
    page: list[M] = []
    size = 0
    for message in messages:
        page.append(message)
        size += message.ByteSize()
        if size >= limits.PAGE_BYTES or len(page) == limits.BATCH_OBJECTS:
            yield page
            page, size = [], 0
    if page:
        yield page


def check_bytes(message: Message, most: int, *place: str | int) -> None:
    if (size := message.ByteSize()) > most:
        raise InvalidInput(f"is {size:,} bytes; the limit is {most:,}", *place)


def message_type_in(file: Message, name: str) -> Any:
    """The class of a message in a FileDescriptorProto, for reading only some fields of another message's bytes."""
    return GetMessageClass(DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name[name])


def _value_of(plan: _Plan, message: Message, given: Mapping[str, object] = FrozenMap()) -> Any:
    values, decoders = {**plan.zeros, **given}, plan.decoders
    try:
        for field, raw in message.ListFields():
            if (decoder := decoders.get(field)) and not (given and field.name in given):
                name, convert = decoder
                values[name] = convert(raw) if convert else raw
    except InvalidInput as error:
        raise error.within(field.name) from None
    for name in plan.required:
        if name not in values:
            raise InvalidInput("is required", name)
    return plan.value_type(**values)


def _fields_of(value: object, plan: _Plan) -> dict[str, Any]:
    fields = {}
    for name, default, convert in plan.encoders:
        item = getattr(value, name)
        if item is not default and item is not None:
            fields[name] = convert(item) if convert else item
    for name, members in plan.oneofs:
        member, convert_member = members[type(item := getattr(value, name))]
        fields[member] = convert_member(item)
    return fields


@cache
def _plan(value_type: type, descriptor: Any) -> _Plan:
    plan = _Plan([], [], {}, {}, [], value_type)
    hints = get_type_hints(value_type)
    for field in dataclasses.fields(value_type):
        hint = hints[field.name]
        options = [arg for arg in get_args(hint) if arg is not NoneType] if isinstance(hint, UnionType) else [hint]
        members = {}
        for option in options:
            target = descriptor.fields_by_name[_snake_case(option.__name__) if options[1:] else field.name]
            codec = _codec(option, target)
            members[option] = target.name, codec.encode
            plan.decoders[target] = field.name, codec.decode
        if options[1:]:
            plan.oneofs.append((field.name, members))
        else:
            # A default is left out only if it is empty, so that readers without this module see other defaults.
            plan.encoders.append((field.name, None if field.default else field.default, codec.encode))
        if field.default is dataclasses.MISSING:
            if target.containing_oneof or codec.zero is dataclasses.MISSING:
                plan.required.append(field.name)
            else:
                plan.zeros[field.name] = codec.zero
    return plan


def _codec(hint: Any, field: Any) -> _Codec:
    base: type = get_origin(hint) or hint
    if base is tuple:
        encode_one, decode_one, _ = _codec(get_args(hint)[0], field)
        if encode_one is None or decode_one is None:
            return _Codec(None, lambda raw: tuple(raw[:]), ())
        return _Codec(lambda values: list(map(encode_one, values)), partial(_each, decode_one), ())
    if issubclass(base, FrozenMap):
        return _Codec(lambda each: each.spelled() or None, base.from_wire, base())  # None is left out.
    if issubclass(base, Enum):
        return _enum_codec(base, field.enum_type)
    if base is timedelta:
        return _Codec(_encode_duration, _decode_duration, timedelta())
    if base is datetime:
        return _Codec(lambda time: time, _decode_time, dataclasses.MISSING)
    if base is Module:
        return _sharing_codec(base, GetMessageClass(field.message_type))
    if dataclasses.is_dataclass(base):
        plan = _plan(base, field.message_type)
        if base is Hint:  # Most answers contain the same few hints.
            to_message = partial(encode, message_type=GetMessageClass(field.message_type))
            return _Codec(lru_cache(256)(to_message), partial(_value_of, plan), dataclasses.MISSING)
        return _Codec(lambda value: _fields_of(value, plan), partial(_value_of, plan), dataclasses.MISSING)
    return _Codec(None, None, base())


def _enum_codec(enum: type[Enum], descriptor: Any) -> _Codec:
    prefix = _snake_case(descriptor.name).upper()
    numbers = {member: descriptor.values_by_name[f"{prefix}_{member.name}"].number for member in enum}
    members = {number: member for member, number in numbers.items()}

    def member_of(number: int) -> Enum:
        """An enum with a member for 0 is open: that member stands for any number that this version lacks."""
        if (member := members.get(number, members.get(0))) is None:
            raise InvalidInput(f"{number} is not a {descriptor.name}")
        return member

    return _Codec(numbers.__getitem__, member_of, dataclasses.MISSING)


def _sharing_codec(value_type: type, message_type: type[Message]) -> _Codec:
    """For values that repeat: a table's thousands of rows have few shapes, which then share one object."""

    @bounded_cache(4096, lambda serialized: DECODED_GROWTH * len(serialized))
    def from_bytes(serialized: bytes) -> object:
        return decode(value_type, message_type.FromString(serialized))

    def from_message(message: Message) -> object:
        serialized = message.SerializeToString(deterministic=True)
        return from_bytes(serialized) if len(serialized) <= _SHARED_BYTES else decode(value_type, message)

    to_message = bounded_cache(1024, attrgetter("footprint"))(lambda value: encode(value, message_type))
    return _Codec(to_message, from_message, dataclasses.MISSING)


def _encode_duration(duration: timedelta) -> object:
    """protobuf also accepts a timedelta, but converts it at twice the cost."""
    if duration.days < 0:
        return duration
    return {"seconds": duration.days * 86400 + duration.seconds, "nanos": duration.microseconds * 1000}


def _decode_duration(duration: Any) -> timedelta:
    try:
        return timedelta(seconds=duration.seconds, microseconds=duration.nanos // 1000)
    except OverflowError:
        raise InvalidInput("is not a duration") from None


def _decode_time(timestamp: Any) -> datetime:
    try:
        time: datetime = timestamp.ToDatetime(UTC)
    except (OverflowError, ValueError):
        raise InvalidInput("is not a time") from None
    return time


def _each(convert: Callable[[Any], T], items: Sequence[Any]) -> tuple[T, ...]:
    values: list[T] = []
    try:
        for item in items[:]:  # A list is much quicker to walk than protobuf's container.
            values.append(convert(item))
    except InvalidInput as error:
        raise error.within(len(values)) from None
    return tuple(values)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
