"""Settles the intents for a Kubernetes cluster by the pods that appear there, since no request brings it their ids."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from fleet.core.candidate import Candidate
from fleet.core.intents import Intent, Intents
from orbit_api.model.reports import Arrival
from orbit_api.rules.resources import PODS

_Slot = tuple[Intent, int]  # An intent, and the position of one of its claims.


def settle_arrivals(intents: Intents, candidate: Candidate, arrivals: Sequence[Arrival]) -> None:
    """Each pod stands for one replica. With an id it is that intent's, else the oldest's of its team and size."""
    index = _Index(cast("Iterable[Intent]", candidate.expected.claims))
    awaited: dict[Intent, list[int]] = {}
    for arrival in sorted(arrivals, key=lambda each: not each.intent_id):
        left, owner = arrival.count, candidate.namespaces.get(arrival.namespace, arrival.namespace)
        for intent, position in index.slots_for(arrival, owner):
            counts = awaited.setdefault(intent, [claim.awaited for claim in intent.claims])
            counts[position], left = max(counts[position] - left, 0), max(left - counts[position], 0)
            if left <= 0:
                break
    for intent, counts in awaited.items():
        intents.set_awaited(intent, counts)


class _Index:
    def __init__(self, intents: Iterable[Intent]) -> None:
        self._by_id: dict[tuple[str, str], list[_Slot]] = {}
        self._by_size: dict[tuple[str, tuple[str, ...], tuple[int, ...]], list[_Slot]] = {}
        for intent in intents:
            for position, claim in enumerate(intent.claims):
                # `orbit hint --each` puts a workload's own mark after the id.
                for intent_id in {intent.key.id, intent.key.id.rpartition("/")[0]}:
                    self._by_id.setdefault((claim.owner, intent_id), []).append((intent, position))
                asked = {name: n for name, n in claim.part.demand.amounts.items() if name != PODS}
                self._by_size.setdefault((claim.owner, tuple(asked), tuple(asked.values())), []).append(
                    (intent, position)
                )
        self._name_sets = sorted({names for _, names, _ in self._by_size}, key=len, reverse=True)

    def slots_for(self, arrival: Arrival, owner: str) -> Iterator[_Slot]:
        """A question may name fewer resources than its pods ask for. Pods with an id may be of any size."""
        requests = arrival.requests
        alike = (
            slot
            for names in self._name_sets
            if names or not requests
            for slot in self._by_size.get((owner, names, tuple(requests.get(name, 0) for name in names)), ())
        )
        if not arrival.intent_id:
            return alike
        named = self._by_id.get((owner, arrival.intent_id), [])
        return iter(sorted(named, key=lambda slot: not _is_sized_as(slot, arrival)))


def _is_sized_as(slot: _Slot, arrival: Arrival) -> bool:
    amounts = slot[0].claims[slot[1]].part.demand.amounts
    return all(arrival.requests.get(name) == amount for name, amount in amounts.items() if name != PODS)
