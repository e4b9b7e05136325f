"""Validates a document's value with pydantic, and rewords the first error as an InvalidInput."""

import dataclasses
import difflib
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from orbit_api.primitives.errors import InvalidInput, quoted

T = TypeVar("T")

_EXPECTED = {
    "dataclass_type": "a mapping",
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "tuple_type": "a list",
    "list_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def validated(kind: type[T], value: object) -> T:
    """Orbit's own dataclasses refuse unknown keys. pydantic models decide that for themselves."""
    try:
        extra = "forbid" if dataclasses.is_dataclass(kind) else None
        result: T = _adapter(kind).validate_python(_without_nulls(value), extra=extra)  # type: ignore[arg-type]
    except ValidationError as error:
        # A misspelt key is also reported as a missing key, and the misspelling is the more useful error.
        first = min(error.errors(include_url=False), key=lambda each: each["type"] == "missing")
        raise _in_own_words(kind, first) from None
    return result


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class _Entries(dict[str, Any]):
    """A mapping without its null values. Maps of resources and labels read the nulls from `as_written`."""

    __slots__ = ("as_written",)
    as_written: dict[str, Any]


def _without_nulls(value: Any, depth: int = 12) -> Any:
    """Drops null values, since `key:` with no value means the same as no key. No schema is deeper than `depth`."""
    if isinstance(value, list) and depth:
        return [_without_nulls(item, depth - 1) for item in value]
    if not isinstance(value, dict) or not depth:
        return value
    entries = _Entries({key: _without_nulls(item, depth - 1) for key, item in value.items() if item is not None})
    entries.as_written = value
    return entries


def _in_own_words(kind: type, error: ErrorDetails) -> InvalidInput:
    place, problem = error["loc"], error["type"]
    if isinstance(own := error.get("ctx", {}).get("error"), InvalidInput):
        return own.within(*place)
    if problem == "missing":
        return InvalidInput("is required", *place)
    if problem in ("unexpected_keyword_argument", "extra_forbidden"):
        near = difflib.get_close_matches(str(place[-1]), _keys_at(kind, place[:-1]), n=1)
        return InvalidInput("is not a known key" + "".join(f"; did you mean {key}?" for key in near), *place)
    must = f"must be {_EXPECTED[problem]}" if problem in _EXPECTED else error["msg"].replace("Input should", "must")
    return InvalidInput(f"{must}, not {quoted(error['input'])}", *place)


def _keys_at(kind: Any, place: tuple[str | int, ...]) -> list[str]:
    for step in place:
        if not dataclasses.is_dataclass(kind) and isinstance(step, str):
            return []
        kind = get_type_hints(kind)[step] if isinstance(step, str) else get_args(kind)[0]
        kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
