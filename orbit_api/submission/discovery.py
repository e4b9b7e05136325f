"""Finds the Constellations of a fleet, with its plane or without, and asks each of them itself."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import typer

from orbit_api.address import DEFAULT_CONSTELLATION
from orbit_api.clients.constellation import ConstellationClient
from orbit_api.errors import OrbitError, Unreachable
from orbit_api.model.reports import Roster
from orbit_api.submission.client_state import Notebook, NotebookError, Place
from orbit_cli.display.output import note
from orbit_cli.flags import connect, options

T = TypeVar("T")
PROBE_TIMEOUT_S = 2.0
_AT_ONCE = 32


def places_in(roster: Roster) -> list[Place]:
    summaries = [member.summary for member in roster.constellations]
    return [Place(each.name, address) for each in summaries for address in (each.address, *each.standbys) if address]


def merged(*lists: Iterable[Place]) -> list[Place]:
    """Each address once, as its first mention gives it."""
    by_address: dict[str, Place] = {}
    for places in lists:
        for place in places:
            by_address.setdefault(place.address, place)
    return list(by_address.values())


def in_parallel(ask: Callable[[Place], T], places: Sequence[Place]) -> list[T | OrbitError]:
    def attempt(place: Place) -> T | OrbitError:
        try:
            return ask(place)
        except OrbitError as error:
            return error

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(attempt, places))


class Directory:
    """The Constellations that --constellation names, and those of the fleet that --fleet names."""

    def __init__(
        self, context: typer.Context, planes: list[str] | None, named: list[str] | None, state_dir: Path | None
    ) -> None:
        # A flag that was typed wins over the other one's variable, so that `delete` looks only where it is told.
        typed = [name for name in ("fleet", "constellation") if _was_typed(context, name)]
        self.planes = [] if typed == ["constellation"] else options.addresses(planes, "--fleet")
        self._named = [] if typed == ["fleet"] else options.addresses(named, "--constellation")
        self.state_dir = state_dir
        self.silent: list[Place] = []

    def ask_each(self, question: Callable[[ConstellationClient], T]) -> dict[Place, T]:
        """Names those that do not answer, and raises only if none does."""
        roster = self._roster()
        listed = places_in(roster) if roster else []
        named = [Place("", each) for each in self._named or ([] if self.planes else [DEFAULT_CONSTELLATION])]
        places = merged(listed, self._recall(listed), named)
        if not places and not roster:
            raise OrbitError("no Constellation is remembered for this plane; name one with --constellation")

        answers, failures = _ask_once_each(question, places)
        if not self.planes and len(failures) == len(places) == 1:
            raise next(iter(failures.values()))
        for place, error in failures.items():
            if all(place.name != each.name for each in answers):
                said = f"did not answer: {error.cause}" if isinstance(error, Unreachable) else f"said: {error}"
                note(f"warning: {place} {said}")
                self.silent.append(place)
        if roster and not roster.warming_up:
            self._recall([], gone=[place for place in failures if place not in listed])
        if failures and not answers:
            raise OrbitError("no Constellation answered")
        return answers

    def _roster(self) -> Roster | None:
        if not self.planes:
            return None
        try:
            with connect.fleet(*self.planes) as fleet:
                return fleet.constellations(brief=True)
        except OrbitError as error:
            said = error if isinstance(error, Unreachable) else f"said: {error}"
            note(f"warning: the fleet plane {said}; asking the Constellations that were last seen")
            return None

    def _recall(self, seen: list[Place], gone: Sequence[Place] = ()) -> list[Place]:
        return recall(self.state_dir, self.planes, seen, gone) if self.planes else []


def _ask_once_each(
    question: Callable[[ConstellationClient], T], places: Sequence[Place]
) -> tuple[dict[Place, T], dict[Place, OrbitError]]:
    """Several addresses may lead to one Constellation, and only the first to reach it asks."""
    askers: dict[str, Place] = {}

    def ask(place: Place) -> dict[Place, T]:
        with connect.constellation(place.address) as client:
            status = client.status(timeout_s=None if len(places) == 1 else PROBE_TIMEOUT_S)
            is_first = askers.setdefault(f"{status.name}/{status.id}", place) is place
            return {Place(status.name, place.address): question(client)} if is_first else {}

    results = dict(zip(places, in_parallel(ask, places), strict=True))
    answers = {place: answer for each in results.values() if isinstance(each, dict) for place, answer in each.items()}
    return answers, {place: each for place, each in results.items() if isinstance(each, OrbitError)}


def recall(
    state_dir: Path | None, planes: Sequence[str], seen: Sequence[Place], gone: Sequence[Place] = ()
) -> list[Place]:
    """Adds to what is remembered, and returns all of it. A plane that is new, or wrong, takes nothing away."""
    try:
        with closing(Notebook(state_dir, planes)) as notebook:
            notebook.remember(seen, gone)
            return notebook.places()
    except NotebookError as error:
        note(f"warning: {error}")
        return []


def _was_typed(context: typer.Context, parameter: str) -> bool:
    source = context.get_parameter_source(parameter)
    return source is not None and source.name == "COMMANDLINE"
