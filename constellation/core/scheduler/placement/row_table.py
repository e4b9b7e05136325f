"""Many small records as arrays, so that a question about all of them is a few array operations."""

from collections.abc import Hashable, Mapping
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from constellation.core.scheduler.placement.node_table import Floats, Mask, widened

K = TypeVar("K", bound=Hashable)
_WRITTEN_AT_ONCE = 512


class RowTable:
    """A row has fixed `fields`, and `amounts` under any keys. A row that is not `live` has no amounts.

    New rows reach the arrays when those are next read, as many are written almost as quickly as one.
    """

    _size: int

    def __init__(self, amount_type: type, **fields: type) -> None:
        self._amount_type = amount_type
        self._dtype = np.dtype(list(fields.items()), align=True)
        self._empty()

    def __len__(self) -> int:
        return self._size - len(self._vacant)

    @property
    def fields(self) -> NDArray[np.void]:
        if self._new:
            self._write_new()
        return self._fields

    @property
    def live(self) -> Mask:
        if self._new:
            self._write_new()
        return self._live

    @property
    def amounts(self) -> dict[Any, NDArray[Any]]:
        if self._new:
            self._write_new()
        return self._amounts

    def add_vacant_rows(self, rows: int) -> None:
        self._vacant += reversed(range(self._size, self._size + rows))
        self._size += rows

    def add(self, fields: tuple[float, ...], amounts: Mapping[Any, int]) -> int:
        """`amounts` must not change afterwards."""
        if not self._vacant:
            self.add_vacant_rows(max(self._size // 4, 16))
        if len(self._new) == _WRITTEN_AT_ONCE:
            self._write_new()
        self._new.append((row := self._vacant.pop(), fields, amounts))
        return row

    def remove(self, row: int) -> None:
        self.live[row] = False
        for amounts in self._amounts.values():
            amounts[row] = 0
        self._vacant.append(row)
        if len(self._vacant) == self._size > 1024:
            self._empty()

    def _empty(self) -> None:
        self._fields: NDArray[np.void] = np.zeros(0, self._dtype)
        self._live: Mask = np.zeros(0, bool)
        self._amounts: dict[Any, NDArray[Any]] = {}
        self._size = 0
        self._vacant: list[int] = []
        self._new: list[tuple[int, tuple[float, ...], Mapping[Any, int]]] = []

    def _write_new(self) -> None:
        if more := self._size - len(self._live):
            self._fields = np.concatenate([self._fields, np.zeros(more, self._dtype)])
            self._live = widened(self._live, self._size)
            self._amounts = {key: widened(amounts, self._size) for key, amounts in self._amounts.items()}
        (numbers, fields, amounts), self._new = zip(*self._new, strict=True), []
        rows = np.array(numbers)
        self._fields[rows], self._live[rows] = list(fields), True
        for key in dict.fromkeys(chain.from_iterable(amounts)):
            if key not in self._amounts:
                self._amounts[key] = np.zeros(self._size, self._amount_type)
            self._amounts[key][rows] = [each.get(key, 0) for each in amounts]


class Numbering(Generic[K]):
    """Gives each key that rows refer to a small number, and frees it when the last of them has gone."""

    def __init__(self) -> None:
        self.numbers: dict[K, int] = {}
        self._uses: list[int] = []
        self._vacant: list[int] = []

    def take(self, key: K) -> int:
        if (number := self.numbers.get(key)) is None:
            if not self._vacant:
                self._vacant.append(len(self._uses))
                self._uses.append(0)
            number = self.numbers[key] = self._vacant.pop()
        self._uses[number] += 1
        return number

    def give_back(self, key: K) -> bool:
        """Returns whether it was the last use."""
        self._uses[number := self.numbers[key]] -= 1
        if not self._uses[number]:
            self._vacant.append(self.numbers.pop(key))
        return not self._uses[number]

    def array_of(self, values: Mapping[K, float], otherwise: float) -> Floats:
        """The values by number."""
        array = np.full(len(self._uses), otherwise, np.float64)
        for key, value in values.items():
            if key in self.numbers:
                array[self.numbers[key]] = value
        return array
