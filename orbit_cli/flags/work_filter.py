"""The flags that choose work by its user, state and labels."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.rules.selectors import Selector
from orbit_cli.flags import options

if TYPE_CHECKING:
    from orbit_api.model.records import AdmittedMission

User = Annotated[str, Option("--user", "-u", help="Only this user's work.")]
States = Annotated[list[str] | None, Option("--state", help="Only in this state, such as pending. Repeatable.")]
LabelSelector = Annotated[
    list[str] | None, Option("--label", "-l", metavar="SELECTOR", help="Only with these labels, such as a=b.")
]


class WorkFilter(NamedTuple):
    user: str
    states: frozenset[str]
    selector: Selector

    @classmethod
    def of(cls, user: str, states: list[str] | None, labels: list[str] | None, known: list[str]) -> "WorkFilter":
        """`known` lists the valid states."""
        with at("--label"):
            selector = Selector.parse(",".join(labels or ()))
        return cls(user, frozenset(chosen_among(states, known, "--state")), selector)

    @property
    def narrows(self) -> bool:
        return bool(self.user or self.states or any(self.selector))

    def passes(self, admitted: "AdmittedMission", state: str) -> bool:
        is_own = self.user in ("", admitted.owner)
        return is_own and (not self.states or state in self.states) and self.selector.match(admitted.mission.labels)


def chosen_among(words: list[str] | None, known: list[str], flag: str) -> list[str]:
    """Matches the typed states to the known ones, in any letter case."""
    spellings: Mapping[str, str] = {each.lower(): each for each in known}
    for word in options.split(words):
        if word.lower() not in spellings:
            raise InvalidInput(f"{quoted(word)} is not one of: {', '.join(spellings)}", flag)
    return [spellings[each.lower()] for each in options.split(words)]
