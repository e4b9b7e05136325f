"""Estimates the memory that values hold, so that caches and histories can be bounded in bytes as well as in count."""

import dataclasses
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from operator import attrgetter
from typing import Any, TypeVar, cast

from orbit_api.primitives import limits

K = TypeVar("K")
V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])

_OBJECT_BYTES = 56  # About what Python spends on any object, and on the pointer to it.


def footprint(value: Any) -> int:
    """Roughly the bytes that a model value holds. Parts that it shares with others count in full."""
    if isinstance(value, str):
        return _OBJECT_BYTES + len(value) * (1 if value.isascii() else 4)
    if isinstance(value, bytes):
        return _OBJECT_BYTES + len(value)
    if isinstance(value, dict):
        texts = [each for each in value.values() if isinstance(each, str)]
        return (2 * len(value) + 1) * _OBJECT_BYTES + footprint("".join([*value, *texts]))
    if not isinstance(value, tuple):
        kind: type = type(value)
        if (fields_of := _field_reader(kind)) is None:
            return _OBJECT_BYTES
        value = fields_of(value)
    return _OBJECT_BYTES + sum(map(footprint, filter(None, value)))


def bounded_cache(
    entries: int, weigh: Callable[..., int] = lambda *arguments: footprint(arguments)
) -> Callable[[F], F]:
    """An `lru_cache` that is cleared once the arguments that it has stored weigh more than `limits.CACHE_BYTES`.

    Only a miss is weighed, so a hit costs no more than in a plain `lru_cache`.
    """

    def decorate(function: F) -> F:
        taken_bytes = 0

        @lru_cache(entries)
        @wraps(function)
        def cached(*arguments: Any) -> Any:
            nonlocal taken_bytes
            taken_bytes += (weight := weigh(*arguments))
            if taken_bytes > limits.CACHE_BYTES:
                taken_bytes = weight
                cached.cache_clear()
            return function(*arguments)

        return cast(F, cached)

    return decorate


class BoundedDict(dict[K, V]):
    """A cache that is cleared like `bounded_cache`, for values that cannot be computed from their keys alone."""

    _taken_bytes = 0

    def put(self, key: K, value: V, weight_bytes: int) -> None:
        self._taken_bytes += weight_bytes
        if self._taken_bytes > limits.CACHE_BYTES:
            self._taken_bytes = weight_bytes
            self.clear()
        self[key] = value


@cache
def _field_reader(kind: type) -> Callable[[Any], tuple[Any, ...]] | None:
    if not dataclasses.is_dataclass(kind):
        return None
    names = [field.name for field in dataclasses.fields(kind)]
    return attrgetter(*names) if names[1:] else lambda value: (getattr(value, names[0]),)
