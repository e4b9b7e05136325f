"""Many small records as arrays, so that a question about all of them is a few array operations."""

from collections.abc import Hashable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from constellation.core.scheduler.node_table import Floats, Mask, widened

K = TypeVar("K", bound=Hashable)


class RowTable:
    """A row has fixed `fields`, and `amounts` under any keys. A row that is not `live` has no amounts."""

    def __init__(self, amount_type: type, **fields: type) -> None:
        self.fields: NDArray[np.void] = np.zeros(0, np.dtype(list(fields.items()), align=True))
        self.live: Mask = np.zeros(0, bool)
        self.amounts: dict[Any, NDArray[Any]] = {}
        self._amount_type = amount_type
        self._vacant: list[int] = []

    def __len__(self) -> int:
        return len(self.live) - len(self._vacant)

    def add(self, fields: tuple[float, ...], amounts: Mapping[Any, int]) -> int:
        if not self._vacant:
            self._grow()
        row = self._vacant.pop()
        self.fields[row], self.live[row] = fields, True
        for key, amount in amounts.items():
            if key not in self.amounts:
                self.amounts[key] = np.zeros(len(self.live), self._amount_type)
            self.amounts[key][row] = amount
        return row

    def remove(self, row: int) -> None:
        self.live[row] = False
        for amounts in self.amounts.values():
            amounts[row] = 0
        self._vacant.append(row)
        if len(self._vacant) == len(self.live) > 1024:
            self.fields, self.live, self.amounts, self._vacant = self.fields[:0].copy(), np.zeros(0, bool), {}, []

    def _grow(self) -> None:
        size = len(self.live) + max(len(self.live) // 4, 16)
        self._vacant += reversed(range(len(self.live), size))
        self.fields = np.concatenate([self.fields, np.zeros(size - len(self.live), self.fields.dtype)])
        self.live = widened(self.live, size)
        self.amounts = {key: widened(amounts, size) for key, amounts in self.amounts.items()}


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
