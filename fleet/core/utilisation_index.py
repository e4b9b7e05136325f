"""The Constellations in order of utilisation, kept as reports come, so that a hint can stop at the first few."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from operator import itemgetter

from fleet.core.candidate import Outlook

_MOST_ORDERS = 16  # One for each set of resources that questions have lately named.


class Ranks:
    def __init__(self) -> None:
        self._outlooks: dict[str, Outlook] = {}
        self._orders: dict[tuple[str, ...], _Order] = {}

    @property
    def by_name(self) -> Mapping[str, Outlook]:
        return self._outlooks

    def put(self, name: str, outlook: Outlook | None) -> None:
        """Call it again whenever the outlook's use changes. None drops the name."""
        if outlook:
            self._outlooks[name] = outlook
        else:
            self._outlooks.pop(name, None)
        for order in self._orders.values():
            order.put(name, outlook)

    def least_utilised_first(self, judged_on: tuple[str, ...]) -> Iterator[Outlook]:
        order = self._orders.pop(judged_on, None) or _Order(judged_on, self._outlooks)
        self._orders[judged_on] = order
        if len(self._orders) > _MOST_ORDERS:
            del self._orders[next(iter(self._orders))]
        return map(itemgetter(2), order.rows)


class _Order:
    def __init__(self, judged_on: tuple[str, ...], outlooks: Mapping[str, Outlook]) -> None:
        self._judged_on = judged_on
        self.rows = sorted((each.utilisation(judged_on), name, each) for name, each in outlooks.items())
        self._listed_at = {name: utilisation for utilisation, name, _ in self.rows}

    def put(self, name: str, outlook: Outlook | None) -> None:
        if name in self._listed_at:
            del self.rows[bisect_left(self.rows, (self._listed_at.pop(name), name))]
        if outlook:
            self._listed_at[name] = utilisation = outlook.utilisation(self._judged_on)
            insort(self.rows, (utilisation, name, outlook))
