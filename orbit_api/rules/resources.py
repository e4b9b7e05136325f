"""Amounts of named resources, in whole units: thousandths for cpu and gpu, bytes or things for the rest."""

import math
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Self

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_size
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules import quantity

CPU = "cpu"
MEMORY = "memory"
GPU = "gpu"
PODS = "pods"
STORAGE = "ephemeral-storage"
DEVICE_MILLI = 1000
LIMITS = "limits."

_ENTRY_BYTES = 224  # About what a name and its amount take in a cache, beside their text.
_ALIASES = {"nvidia.com/gpu": GPU}
_FIRST = {CPU: 0, MEMORY: 1, GPU: 2, PODS: 3}
_NAME = re.compile(r"[A-Za-z0-9]([\w./-]{0,251}[A-Za-z0-9])?", re.ASCII)
# Each of these would otherwise be a resource of its own that no node has.
_MISSPELLINGS = {"cpus": CPU, "cores": CPU, "mem": MEMORY, "ram": MEMORY, "gpus": GPU, "pod": PODS}


class Unit(Enum):
    """How a resource is counted. Each value is the largest amount accepted, which leaves headroom in 64 bits."""

    MILLI = 10**11
    BYTES = 2**60
    COUNT = 10**15


# A whole number with one of these suffixes, which is all that Orbit writes, is read without fractions.
_WHOLE = re.compile(r"([0-9]{1,19})([A-Za-z]{0,2})").fullmatch
_FACTORS = {
    Unit.MILLI: {"": 1000, "m": 1},
    Unit.BYTES: {"": 1, **quantity.BINARY, **quantity.DECIMAL},
    Unit.COUNT: {"": 1},
}


class Resources(FrozenMap[int]):
    """Amounts by resource. Make one with `Resources.parse({"cpu": "500m", "memory": "4Gi"})`."""

    __slots__ = ()

    @classmethod
    def canonical_name(cls, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise InvalidInput(f"{quoted(name)} is not the name of a resource")
        meant = _MISSPELLINGS.get(name.lower(), name.lower())
        if meant != name and meant in (*_FIRST, STORAGE):
            raise InvalidInput(f"{quoted(name)} is not a resource; did you mean {meant}?")
        return _ALIASES.get(name, name)

    @classmethod
    def unit(cls, name: str) -> Unit:
        name = name.removeprefix(LIMITS)  # A budget holds limits beside requests.
        if name in (CPU, GPU):
            return Unit.MILLI
        return Unit.BYTES if name in (MEMORY, STORAGE) or name.startswith("hugepages-") else Unit.COUNT

    @classmethod
    def parse(cls, spelled: Mapping[str, Any]) -> Self:
        for name, text in spelled.items():
            if not isinstance(text, str | int | float):
                raise InvalidInput("has no amount" if text is None else "must be a quantity, such as 2 or 4Gi", name)
        return cls.from_wire({name: str(text) for name, text in spelled.items()})

    @classmethod
    def from_wire(cls, spelled: Mapping[str, str]) -> Self:
        names = tuple(spelled)
        return _parse(cls, names, *map(spelled.__getitem__, names))  # type: ignore[return-value]

    @classmethod
    def total(cls, amounts: Iterable[Mapping[str, int]]) -> Self:
        """The sum, without zeros, capped at the largest amount that `parse` accepts."""
        sums: dict[str, int] = {}
        for amount in amounts:
            add_to(sums, amount)
        return cls({name: min(sums[name], cls.unit(name).value) for name in sorted(sums, key=cls.order)})

    @staticmethod
    def order(name: str) -> tuple[int, str]:
        return _FIRST.get(name, len(_FIRST)), name

    def times(self, count: int) -> Self:
        return type(self)({name: amount * count for name, amount in self.items()})

    def spelled(self) -> Mapping[str, str]:
        """The amounts as text. A large sum can have more resources than `parse` accepts, so only the first are kept."""
        return _spelled(type(self), self)

    @classmethod
    def describe(cls, name: str, amount: int) -> str:
        """One amount, for people."""
        unit = cls.unit(name)
        if unit is Unit.COUNT:
            return str(amount)
        return quantity.describe_milli(amount) if unit is Unit.MILLI else quantity.describe_bytes(amount)

    def __str__(self) -> str:
        return ", ".join(f"{name} {self.describe(name, self[name])}" for name in sorted(self, key=self.order))


def add_to(sums: dict[str, int], amounts: Mapping[str, int], times: int = 1) -> None:
    """Adds in place, and removes entries that become zero."""
    for name, amount in amounts.items():
        if total := sums.get(name, 0) + amount * times:
            sums[name] = total
        else:
            sums.pop(name, None)


def highest_share(part: Mapping[str, int], whole: Mapping[str, int], names: Iterable[str]) -> float:
    """The largest part/whole among `names`, skipping resources that `whole` has none of."""
    return max((part.get(name, 0) / whole[name] for name in names if whole.get(name)), default=0.0)


def parse_amount(text: str, unit: Unit) -> int:
    """A quantity in whole units, rounded up as Kubernetes rounds it."""
    value = quantity.parse_quantity(text)
    if value < 0:
        raise InvalidInput(f"{quoted(text)} is negative")
    # Kubernetes itself writes 1.1Gi as 1181116006400m, so only small values are treated as a typo.
    if unit is Unit.BYTES and text.endswith("m") and 0 < value < 1000:
        raise InvalidInput(f"{text} is thousandths of a byte; did you mean {text[:-1]}Mi?")
    amount = math.ceil(value * 1000 if unit is Unit.MILLI else value)
    if amount > unit.value:
        raise InvalidInput(f"{quoted(text)} is too large; the limit is {_spell(unit.value, unit)}")
    return amount


# Real work repeats a few shapes, so these caches make reading cheap and let equal values share memory.
@bounded_cache(8192, lambda _cls, names, *texts: _ENTRY_BYTES * len(names) + 4 * len("".join((*names, *texts))))
def _parse(cls: type[Resources], names: tuple[str, ...], *texts: str) -> Resources:
    amounts: dict[str, int] = {}
    for position, name, unit, factors, most in _reading_order(cls, names):
        whole = _WHOLE(texts[position])
        if not whole or whole[2] not in factors or (amount := int(whole[1]) * factors[whole[2]]) > most:
            with at(names[position]):
                amount = parse_amount(texts[position], unit)
        if amounts.setdefault(name, amount) != amount:
            raise InvalidInput(f"is another name for {name}, which is given with another amount", names[position])
    return cls(amounts)


@bounded_cache(1024)
def _reading_order(cls: type[Resources], names: tuple[str, ...]) -> list[tuple[int, str, Unit, dict[str, int], int]]:
    """For each name: its position, its usual spelling, its unit, that unit's whole suffixes and its largest amount."""
    check_size(names, limits.RESOURCE_KINDS)
    named = sorted(enumerate(map(cls.canonical_name, names)), key=lambda pair: cls.order(pair[1]))
    return [(position, name, unit := cls.unit(name), _FACTORS[unit], unit.value) for position, name in named]


@bounded_cache(8192)
def _spelled(cls: type[Resources], amounts: Resources) -> FrozenMap[str]:
    names = sorted(amounts, key=cls.order)[: limits.RESOURCE_KINDS]
    return FrozenMap({name: _spell(amounts[name], cls.unit(name)) for name in names})


def _spell(amount: int, unit: Unit) -> str:
    if unit is Unit.COUNT:
        return str(amount)
    return quantity.spell_milli(amount) if unit is Unit.MILLI else quantity.spell_bytes(amount)
