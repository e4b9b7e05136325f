"""The order in which one Mission tries Constellations.

First the hint and its alternatives, then every other that is known, each only if the Mission fits there
now. Last, it queues in the least backlogged of those that said "not now". Whatever the plane said is
checked with the Constellation itself, so a wrong plane costs only time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from orbit_api.frozen import Labels
from orbit_api.model.hints import Answer, Hint
from orbit_api.model.proposals import Cause, Refusal
from orbit_api.model.records import Status
from orbit_api.model.reports import Health, backlog
from orbit_api.rules.resources import CPU, GPU, MEMORY, highest_share
from orbit_api.submission.client_state import Place
from orbit_api.submission.connections import Contacts
from orbit_api.submission.discovery import merged

_MOST_TRIED = 64


class Attempt(NamedTuple):
    place: Place
    only_if_fits: bool
    hinted: bool


class Field(NamedTuple):
    """What all routes of one submission share."""

    contacts: Contacts
    named: Sequence[Place]
    seen: Sequence[Place]
    selector: Labels
    may_queue: bool
    tell: Callable[[str], None]


class Route:
    def __init__(self, field: Field, answer: Answer | None) -> None:
        self._field = field
        self._not_now: list[Place] = []
        self._visited: set[str] = set()
        self.setbacks: dict[Place, str] = {}
        self.refusals: list[Refusal] = []
        self.attempts = self._attempts(answer)

    def refused(self, place: Place, refusal: Refusal) -> None:
        self.setbacks[place] = refusal.message
        self.refusals.append(refusal)
        if refusal.cause is Cause.NO_ROOM:
            self._not_now.append(place)

    def _attempts(self, answer: Answer | None) -> Iterator[Attempt]:
        field = self._field
        for hint in (answer.hint, *answer.alternatives[:3]) if answer and answer.hint else ():
            if place := self._usable(self._place_of(hint), hinted=True):
                yield Attempt(place, only_if_fits=True, hinted=True)
        if answer:
            why = "no hinted Constellation took it" if answer.hint else "the fleet plane sees no room"
            field.tell(f"no usable hint: {why}; trying Constellations directly")

        queues = [self._place_of(hint) for hint in answer.queues[:3]] if answer else []
        others = merged(field.named, (place for place in queues if place.address), field.seen)[:_MOST_TRIED]
        field.contacts.probe(others)
        others[len(field.named) :] = sorted(others[len(field.named) :], key=self._utilisation)
        for other in others:
            if place := self._usable(other, hinted=False):
                yield Attempt(place, only_if_fits=True, hinted=False)
        for place in sorted(self._not_now, key=self._backlog) if field.may_queue else ():
            if isinstance(field.contacts.status(place), Status):
                yield Attempt(place, only_if_fits=False, hinted=False)

    def _place_of(self, hint: Hint) -> Place:
        known = (place.address for place in self._field.seen if place.name == hint.constellation)
        return Place(hint.constellation, hint.address or next(known, ""))

    def _usable(self, place: Place, *, hinted: bool) -> Place | None:
        """The place under its own name, if it is worth trying."""
        # A remembered name may be out of date, or a wrong plane's. Whoever is at that address will do.
        status = self._field.contacts.status(place if hinted else place._replace(name=""))
        if isinstance(status, str):
            problem = status
        elif status.id in self._visited:
            return None
        elif not self._field.selector.match(status.labels):
            self.setbacks[place] = "its labels do not match the selector"
            return None
        elif status.health is not Health.HEALTHY:
            problem = f"is {status.health} ({status.health_reason})"
        else:
            self._visited.add(status.id)
            return Place(status.name, place.address)
        self.setbacks[place] = problem
        self._field.tell(f"passing over {place}, which {problem}")
        return None

    def _utilisation(self, place: Place) -> float:
        status = self._field.contacts.status(place._replace(name=""))
        return highest_share(status.used, status.capacity, (CPU, MEMORY, GPU)) if isinstance(status, Status) else 2

    def _backlog(self, place: Place) -> float:
        status = self._field.contacts.status(place)
        return backlog(status.pending, status.capacity) if isinstance(status, Status) else float("inf")
