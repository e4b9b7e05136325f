"""All that the commands print. Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

_BIG = 2000
_rounds: list[set[str]] = []


def plain(text: str) -> str:
    """Escapes control characters in text from a file or a server, so that a terminal does not act on them."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def show(line: str = "") -> None:
    print(plain(line), flush=True)


def note(line: str) -> None:
    if not any(line in said for said in _rounds):
        print(plain(line), file=sys.stderr, flush=True)
    for said in _rounds[-1:]:
        said.add(line)


@contextmanager
def each_note_once() -> Iterator[Callable[[], None]]:
    """Yields a function that starts a new round. A note is not printed again if the previous round had it too."""

    def next_round() -> None:
        _rounds[:] = [*_rounds[-1:], set()]

    next_round()
    try:
        yield next_round
    finally:
        _rounds.clear()


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


class _Unused(str):
    __slots__ = ()


UNUSED = _Unused()  # An empty cell. A column whose cells are all UNUSED is left out.


def show_table(rows: Sequence[Mapping[str, object]], empty: str = "") -> None:
    """One line a row, whatever the terminal's width, so that grep and awk work on it."""
    if not rows:
        if empty:
            note(empty)
        return
    names = [name for name in rows[0] if any(row[name] is not UNUSED for row in rows)]
    lines = [[name.upper() for name in names], *([plain(str(row[name])) or "-" for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in lines), flush=True)


def show_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    import csv

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + plain(value)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(row[name]) for name in columns] for row in rows)


def show_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields)) + 1
    for name, value in fields.items():
        if value != "":
            show(f"{name + ':':{width}}  {value}")


def pairs(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def tallied(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts if count)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


@contextmanager
def progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number done. It shows a bar on a terminal, or else a line every 10%."""
    if total < _BIG:
        yield lambda _: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task(doing, total=total)
            yield lambda done: bar.update(task, completed=done)
    else:
        told = {0}

        def tell(done: int) -> None:
            if (tenths := done * 10 // total) not in told:
                told.add(tenths)
                note(f"{doing}: {done} of {total}")

        yield tell
