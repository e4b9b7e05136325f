"""A table of a cluster's nodes that fits in a summary. A row stands for similar nodes, with the least room of any.

The packed form is a line of JSON followed by each column's codes in turn, all compressed with zlib:

    {"rows": 2, "omitted": ["rack"], "partial": false,
     "columns": [{"of": "label", "name": "zone", "values": ["a", "b"], "follows": ""}, ...]}

A column lists its distinct values once, and a code is an index into them: one byte, or two (little-endian) for over
256 values. A column has a code for each row. A label that `follows` another label, as a family follows an instance
type, instead has a code for each value of that other label.

| `of`      | A value is                                     | Columns               |
|-----------|------------------------------------------------|-----------------------|
| count     | how many nodes                                 | one                   |
| taints    | a list of [key, value, effect]                 | one                   |
| gpu_model | text                                           | one                   |
| devices   | a list of each GPU device's free thousandths   | one                   |
| free      | an amount, in whole units                      | one for each resource |
| label     | text, or null for nodes without it             | one for each key      |
"""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.constraints import Taint, TaintEffect
from orbit_api.rules.resources import DEVICE_MILLI

MOST_ROWS = 20_000
_MOST_DEVICE_CELLS = 2_000_000
_SINGLE = ("count", "taints", "gpu_model", "devices")


class Column(NamedTuple):
    values: list[Any]
    codes: NDArray[np.integer[Any]]
    follows: str = ""

    def by_row(self) -> NDArray[np.int64]:
        """The value of each row, for a column of numbers."""
        numbers: NDArray[np.int64] = np.array(self.values, np.int64)[self.codes]
        return numbers


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """Includes nodes that take no work, with no room, because spread rules count them.

    omitted: the label keys that the table leaves out. `*` means every key that has no column.
    partial: the table leaves out the nodes with the least room.
    """

    count: Column
    taints: Column
    gpu_model: Column
    devices: Column
    free: dict[str, Column]
    labels: dict[str, Column]
    omitted: tuple[str, ...] = ()
    partial: bool = False

    @property
    def rows(self) -> int:
        return len(self.count.codes)

    @property
    def is_within_limits(self) -> bool:
        return self.rows <= MOST_ROWS and self.rows * max(map(len, self.devices.values)) <= _MOST_DEVICE_CELLS

    def label(self, key: str) -> Column | None:
        """A label's column, expanded to a code for each row. None if the table has no such label."""
        column = self.labels.get(key)
        if column and column.follows:
            return Column(column.values, column.codes[self.labels[column.follows].codes])
        return column

    def pack(self) -> bytes:
        columns = list(self._columns())
        heads = [{"of": of, "name": name, "values": c.values, "follows": c.follows} for of, name, c in columns]
        header = {"rows": self.rows, "omitted": self.omitted, "partial": self.partial, "columns": heads}
        text = json.dumps(header, separators=(",", ":"), default=lambda taint: [taint.key, taint.value, taint.effect])
        codes = (column.codes.astype(_code_type(column.values)).tobytes() for _, _, column in columns)
        return zlib.compress(b"".join([text.encode(), b"\n", *codes]))

    @classmethod
    def unpack(cls, packed: bytes) -> "LabelTable":
        """The inverse of `pack`. Raises InvalidInput."""
        try:
            inflater = zlib.decompressobj()
            text, _, codes = inflater.decompress(packed, limits.LABEL_TABLE_BYTES).partition(b"\n")
            if not inflater.eof:
                raise ValueError(f"it is cut short, or unpacks to over {limits.LABEL_TABLE_BYTES:,} bytes")
            return _label_table_of(json.loads(text), codes)
        except (zlib.error, ValueError, LookupError, TypeError, RecursionError, InvalidInput) as error:
            raise InvalidInput(f"is not a label table: {error!a:.200}") from None

    def _columns(self) -> Iterator[tuple[str, str, Column]]:
        yield from ((of, "", getattr(self, of)) for of in _SINGLE)
        yield from (("free", name, column) for name, column in self.free.items())
        yield from (
            ("label", key, self.labels[key]) for key in sorted(self.labels, key=lambda k: self.labels[k].follows)
        )


def _code_type(values: list[Any]) -> str:
    return "u1" if len(values) <= 256 else "<u2"


def _label_table_of(header: Any, data: bytes) -> LabelTable:
    found: dict[str, dict[str, Column]] = {of: {} for of in _READERS}
    rows, offset = _numbers([header["rows"]], MOST_ROWS)[0], 0
    for head in header["columns"]:
        (name, follows), values = _texts([head["name"], head["follows"]]), _READERS[head["of"]](list(head["values"]))
        if follows and (head["of"] != "label" or found["label"][follows].follows):
            raise ValueError("only a label may follow another, and only one that follows none")
        codes = np.frombuffer(
            data, _code_type(values), len(found["label"][follows].values) if follows else rows, offset
        )
        if codes.max() >= len(values) or name in found[head["of"]]:
            raise ValueError("a code has no value, or a column is there twice")
        found[head["of"]][name], offset = Column(values, codes, follows), offset + codes.nbytes
    label_table = LabelTable(
        **{of: found[of][""] for of in _SINGLE},
        free=found["free"],
        labels=found["label"],
        omitted=tuple(_texts(list(header["omitted"]))),
        partial=bool(header["partial"]),
    )
    if not label_table.is_within_limits or len(label_table.free) > limits.RESOURCE_KINDS:
        raise ValueError("it has too many devices or resources")
    return label_table


def _numbers(values: list[Any], most: int) -> list[int]:
    if values and (set(map(type, values)) != {int} or min(values) < 0 or max(values) > most):
        raise ValueError(f"a value is not a whole number from 0 to {most}")
    return values


def _texts(values: list[Any], *others: type) -> list[Any]:
    if not set(map(type, values)) <= {str, *others}:
        raise ValueError("a value is not text")
    return values


def _taints(listed: Any) -> tuple[Taint, ...]:
    return tuple(Taint(key, value, TaintEffect(effect)) for key, value, effect in map(_texts, map(list, listed)))


_READERS: dict[str, Callable[[list[Any]], list[Any]]] = {
    "count": lambda values: _numbers(values, 2**31 - 1),
    "taints": lambda values: list(map(_taints, values)),
    "gpu_model": _texts,
    "devices": lambda values: [_numbers(list(each)[: limits.GPUS_PER_NODE], DEVICE_MILLI) for each in values],
    "free": lambda values: _numbers(values, 2**62),
    "label": lambda values: _texts(values, type(None)),
}
