"""Settles a Kubernetes cluster's intents by the pods that appear there, since no request carries the intent ids."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import cast

from fleet.core.candidate import Candidate
from fleet.core.expected import Claim
from fleet.core.intents import Intent, Intents
from orbit_api.model.reports import Arrival
from orbit_api.rules.resources import PODS

_Queue = deque[tuple[Intent, Claim]]  # The oldest first.


def settle_arrivals(intents: Intents, candidate: Candidate, arrivals: Sequence[Arrival]) -> None:
    """Counts each new pod as one replica of the intent with its id, or else of the oldest with its team and size."""
    index = _Index(cast("Iterable[Intent]", candidate.expected.claims))
    awaited: dict[Claim, int] = {}
    touched: dict[Intent, None] = {}
    for arrival in sorted(arrivals, key=lambda each: not each.intent_id):
        left, owner = arrival.count, candidate.namespaces.get(arrival.namespace, arrival.namespace)
        for queue in index.queues_for(arrival, owner):
            while queue and left > 0:
                intent, claim = queue[0]
                settled = min(left, awaited.setdefault(claim, claim.awaited))
                awaited[claim], left, touched[intent] = awaited[claim] - settled, left - settled, None
                if not awaited[claim]:
                    queue.popleft()
    for intent in touched:
        intents.set_awaited(intent, [awaited.get(claim, claim.awaited) for claim in intent.claims])


class _Index:
    def __init__(self, intents: Iterable[Intent]) -> None:
        self._queues = defaultdict[Hashable, _Queue](deque)  # By owner, id and size. "" and None stand for any.
        name_sets: dict[tuple[str, ...], None] = {}
        for intent in intents:
            for claim in intent.claims:
                asked = {name: n for name, n in claim.part.demand.amounts.items() if name != PODS}
                size, name_sets[tuple(asked)] = tuple(asked.items()), None
                self._queues[claim.owner, "", size].append((intent, claim))
                # `orbit hint --each` appends a suffix for each workload to the id.
                for intent_id in {intent.key.id, intent.key.id.rpartition("/")[0]} - {""}:
                    self._queues[claim.owner, intent_id, size].append((intent, claim))
                    self._queues[claim.owner, intent_id, None].append((intent, claim))
        self._name_sets = sorted(name_sets, key=len, reverse=True)

    def queues_for(self, arrival: Arrival, owner: str) -> Iterator[_Queue]:
        """The queues that an arrival may settle. A question may name fewer resources than its pods request.

        Pods with an id may be of any size.
        """
        requests = arrival.requests
        sizes = (tuple((n, requests.get(n, 0)) for n in names) for names in self._name_sets if names or not requests)
        return filter(None, (self._queues.get((owner, arrival.intent_id, size)) for size in (*sizes, None)))
