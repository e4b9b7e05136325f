"""Slurm's two kinds of table: those that a format string lays out, and those of the accounting commands."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from orbit_cli.slurm.arguments import Given, listed
from orbit_cli.slurm.errors import SlurmError, say

R = TypeVar("R")

_LONG_WIDTH = 20
_MOST_WIDTH = 10_000


class Field(NamedTuple, Generic[R]):
    """`names` has the --format letter, if any, and then the --Format names. Without `order`, it sorts as text."""

    names: str
    title: str
    value: Callable[[R], object]
    order: Callable[[R], Any] | None = None


def fixed_fields(table: str) -> Iterator[Field[Any]]:
    """Constant fields for things that Orbit lacks. Each word is NAMES:TITLE:VALUE, with commas between the names."""
    for names, title, value in (each.split(":", 2) for each in table.split()):
        yield Field(names.replace(",", " "), title, lambda _, value=value: value)  # type: ignore[misc]


class Column(NamedTuple, Generic[R]):
    """A `width` of 0 means no padding, and -1 fits the longest value. With no field, only the suffix is printed."""

    field: Field[R] | None
    width: int = 0
    is_right: bool = False
    suffix: str = ""

    def cell(self, text: str) -> str:
        width = max(self.width, 0)
        return (text[:width].rjust(width) if self.is_right else text[:width].ljust(width)) if width else text


class Layout(Generic[R]):
    """The fields of squeue or of sinfo."""

    def __init__(self, program: str, kind: str, fields: Sequence[Field[R]]) -> None:
        self._program, self._kind = program, kind
        self._by_name = {
            name if len(name) == 1 else name.lower(): each for each in fields for name in each.names.split()
        }

    def columns(self, given: Given, usual: str) -> list[Column[R]]:
        if "Format" in given:
            return [self._long_column(each) for each in given["Format"].split(",") if each]
        if (text := given.get("format", usual)) == "%all":
            letters = sorted(
                (each for each in self._by_name if len(each) == 1), key=lambda each: (each.isupper(), each)
            )
            return [Column(self._by_name[each], suffix="|" * (each != letters[-1])) for each in letters]
        first, *parts = text.split("%")
        return [Column(None, suffix=first), *map(self._short_column, parts)]

    def sort(self, rows: list[R], order: str) -> None:
        for word in reversed(listed(order)):
            if field := self._by_name.get(name if len(name := word.lstrip("+-#")) == 1 else name.lower()):
                rows.sort(key=field.order or (lambda row, f=field: str(f.value(row))), reverse=word.startswith("-"))  # type: ignore[misc]

    def _short_column(self, part: str) -> Column[R]:
        dot, width, letter, suffix = re.fullmatch(r"(\.?)(#|-?[0-9]{0,9})(.?)(.*)", part, re.DOTALL).groups()  # type: ignore[union-attr]
        if letter not in self._by_name:
            say(f"{self._program}: error: Invalid {self._kind} format specification: {letter}")
            return Column(None, suffix=f"%{part}")
        return Column(
            self._by_name[letter],
            -1 if width == "#" else min(abs(int(width.strip("-") or 0)), _MOST_WIDTH),
            bool(dot),
            suffix,
        )

    def _long_column(self, part: str) -> Column[R]:
        name, colon, dot, width, suffix = re.fullmatch(r"([^:]*)(:?)(\.?)([0-9]{0,9})(.*)", part, re.DOTALL).groups()  # type: ignore[union-attr]
        if len(name) < 2 or (field := self._by_name.get(name.strip().lower())) is None:
            say(f"{self._program}: error: Invalid {self._kind} format specification: {name}")
            return Column(None)
        return Column(field, min(int(width or 0), _MOST_WIDTH) if colon else _LONG_WIDTH, bool(dot), suffix)


def print_columns(columns: Sequence[Column[R]], rows: Iterable[R], *, has_header: bool) -> None:
    table = [[each.field.title if each.field else "" for each in columns]]
    table += [[str(each.field.value(row)) if each.field else "" for each in columns] for row in rows]
    widths = [max(len(line[at]) for line in table) if each.width < 0 else each.width for at, each in enumerate(columns)]
    sized = [each._replace(width=width) for each, width in zip(columns, widths, strict=True)]
    for line in table[not has_header :]:
        print("".join(each.cell(text) + each.suffix for each, text in zip(sized, line, strict=True)))


class Heading(NamedTuple):
    """A column of an accounting command. With a negative width, it is aligned to the left."""

    name: str
    width: int
    title: str = ""


def headings_in(table: str) -> list[Heading]:
    """Each word is NAME:WIDTH, or NAME:WIDTH:TITLE with _ for a space."""
    words = ((*each.split(":"), "") for each in table.split())
    return [Heading(name, int(width), title.replace("_", " ") or name) for name, width, title, *_ in words]


def chosen_headings(known: Sequence[Heading], text: str, fault: str) -> list[Heading]:
    """Parses a list of NAME[%WIDTH]. Names may be abbreviated. `fault` is the message for an unknown name."""
    chosen = []
    for name, _, width in (each.partition("%") for each in re.split(r"[,\s]+", text.lower()) if each):
        found = [each for each in known if each.name.lower() == name] or [
            e for e in known if e.name.lower().startswith(name)
        ][:1]
        if not (found := list(known) if name == "all" else found) or not name:
            raise SlurmError(fault.format(name))
        size = int(width) if re.fullmatch("-?[0-9]{1,4}", width) else 0
        chosen += [each._replace(width=size or each.width) for each in found]
    return chosen


def print_accounts(headings: Sequence[Heading], rows: Iterable[Mapping[str, object]], given: Given) -> None:
    """Prints rows that are keyed by heading name. It obeys --parsable, --parsable2, --delimiter and --noheader."""
    style = next((each for each in reversed(given) if each in ("parsable", "parsable2")), "")
    delimiter = given.get("delimiter") or "|"

    def line(texts: Iterable[str], mark: str = "") -> str:
        if style:
            return delimiter.join(texts) + delimiter * (style == "parsable")
        cut = (
            (h, t if len(t) <= abs(h.width) else t[: abs(h.width) - len(mark)] + mark)
            for h, t in zip(headings, texts, strict=True)
        )
        return "".join(
            f"{text.ljust(-each.width) if each.width < 0 else text.rjust(each.width)} " for each, text in cut
        )

    if "noheader" not in given:
        print(line(each.title for each in headings))
        if not style:
            print(line("-" * abs(each.width) for each in headings))
    for row in rows:
        print(line((str(row.get(each.name, "")) for each in headings), "+"))
