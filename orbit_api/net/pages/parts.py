"""Values that pages are made of, and the reading of what was typed into them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from orbit_api.primitives.checks import check_text
from orbit_api.primitives.errors import InvalidInput, at
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_api.rules.selectors import Selector

SHOWN = (CPU, MEMORY, GPU)
_SELECTOR_SIGNS = re.compile(r"[=!(]")
_LISTS = ("selector", "find")


class Bar(NamedTuple):
    name: str
    percent: int
    text: str


def bars(part: Mapping[str, int], whole: Mapping[str, int], names: Iterable[str] = SHOWN) -> dict[str, Bar]:
    def bar(name: str) -> Bar:
        used, most = part.get(name, 0), whole[name]
        percent = 100 * used // most if most else 100 * bool(used)
        return Bar(name, percent, f"{Resources.describe(name, used)} of {Resources.describe(name, most)}")

    return {name: bar(name) for name in names if name in whole}


class Query(dict[str, str]):
    """A page's query parameters. Repeated selectors are combined. `repeated` names any other conflicting parameter."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.repeated = ""
        for name, value in ((name, value.strip()) for name, value in pairs if value.strip()):
            if self.setdefault(name, value) == value:
                continue
            if name in _LISTS:
                self[name] += f",{value}"
            else:
                self.repeated = name

    def check(self) -> None:
        if self.repeated:
            raise InvalidInput("is given twice, with different values", self.repeated[:40])

    def link(self, **changes: object) -> str:
        """A link to the same page, with the current parameters and these changes."""
        return "?" + urlencode({name: value for name, value in {**self, **changes}.items() if value})


class Search:
    """A selector, as `orbit hint` reads one, or else some text to look for in names and labels. Raises InvalidInput."""

    def __init__(self, text: str) -> None:
        check_text(text, "find", longest=1000)
        with at("find"):
            self.selector = Selector.parse(text) if _SELECTOR_SIGNS.search(text) else None
        self.text = text.casefold()

    def finds(self, labels: Mapping[str, str], *names: str) -> bool:
        if self.selector is not None:
            return self.selector.match(labels)
        return not self.text or self.text in " ".join((*names, *labels, *labels.values())).casefold()


class Paging(NamedTuple):
    """One page of a table. `key` is the query parameter that holds the page number."""

    key: str
    number: int
    total: int
    size: int

    @classmethod
    def of(cls, query: Query, key: str, total: int, size: int) -> "Paging":
        asked = query.get(key, "1")
        paging = cls(key, int(asked) if asked.isdecimal() and len(asked) < 9 else 1, total, size)
        return paging._replace(number=min(max(paging.number, 1), paging.pages))

    @property
    def pages(self) -> int:
        return max(-(-self.total // self.size), 1)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * self.size, self.number * self.size)
