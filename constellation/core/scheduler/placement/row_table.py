"""Many small records as arrays, so that a question about all of them is a few array operations."""

from collections.abc import Hashable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from constellation.core.scheduler.placement.node_table import Floats, widened
from orbit_api.rules.room_arrays import Mask

K = TypeVar("K", bound=Hashable)


class RowTable:
    """A row has fixed `fields`, and `amounts` under any keys. A row that is not `live` has no amounts."""

    fields: NDArray[np.void]
    live: Mask
    amounts: dict[Any, NDArray[Any]]

    def __init__(self, amount_type: type, **fields: type) -> None:
        self._amount_type = amount_type
        self._dtype = np.dtype(list(fields.items()), align=True)
        self._empty()

    def add(self, fields: tuple[float, ...], amounts: Mapping[Any, int]) -> int:
        (row,) = self.new_rows(1)
        self.fields[row], self.live[row] = fields, True
        for key, amount in amounts.items():
            self.amounts_of(key)[row] = amount
        return row

    def new_rows(self, count: int) -> list[int]:
        """Allocates rows for the caller to fill in and mark as live. This may replace the arrays, so reread them."""
        if (lacking := count - len(self._vacant)) > 0:
            size = len(self.live) + max(len(self.live) // 4, 16, lacking)
            self._vacant += reversed(range(len(self.live), size))
            self.fields = np.concatenate([self.fields, np.zeros(size - len(self.live), self._dtype)])
            self.live = widened(self.live, size)
            self.amounts = {key: widened(amounts, size) for key, amounts in self.amounts.items()}
        rows = self._vacant[: -count - 1 : -1]
        del self._vacant[len(self._vacant) - count :]
        return rows

    def amounts_of(self, key: Hashable) -> NDArray[Any]:
        if key not in self.amounts:
            self.amounts[key] = np.zeros(len(self.live), self._amount_type)
        return self.amounts[key]

    def remove(self, rows: list[int]) -> None:
        at = rows[0] if len(rows) == 1 else np.array(rows)
        self.live[at] = False
        for amounts in self.amounts.values():
            amounts[at] = 0
        self._vacant += rows
        if len(self._vacant) == len(self.live) > 1024:
            self._empty()

    def _empty(self) -> None:
        self.fields, self.live, self.amounts = np.zeros(0, self._dtype), np.zeros(0, bool), {}
        self._vacant: list[int] = []


class Numbering(Generic[K]):
    """Gives each key that rows refer to a small number, and frees the number when no row uses it."""

    def __init__(self) -> None:
        self.numbers: dict[K, int] = {}
        self._uses: list[int] = []
        self._vacant: list[int] = []

    def take(self, key: K, uses: int = 1) -> int:
        if (number := self.numbers.get(key)) is None:
            if not self._vacant:
                self._vacant.append(len(self._uses))
                self._uses.append(0)
            number = self.numbers[key] = self._vacant.pop()
        self._uses[number] += uses
        return number

    def give_back(self, key: K) -> bool:
        """Releases one use of the key. Returns whether that was the last use."""
        self._uses[number := self.numbers[key]] -= 1
        if not self._uses[number]:
            self._vacant.append(self.numbers.pop(key))
        return not self._uses[number]

    def array_of(self, values: Mapping[K, float], otherwise: float) -> Floats:
        """Returns the values as an array indexed by each key's number."""
        array = np.full(len(self._uses), otherwise, np.float64)
        for key, value in values.items():
            if key in self.numbers:
                array[self.numbers[key]] = value
        return array
