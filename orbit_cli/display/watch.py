"""`orbit get --watch`. It polls, because the ledger's own watch lacks what agents and planes know."""

import json
import time
from collections.abc import Callable
from typing import Any, NoReturn

from orbit_api.primitives.errors import OrbitError
from orbit_cli.display.item import Item
from orbit_cli.display.output import each_note_once, note, plain

_EVERY_S = 1.0
_REST_FOR_EACH_SECOND = 4  # So that watching a huge listing leaves its server time for other work.
_ALWAYS_CHANGING = ("age", "age_s", "used_s", "use_share")


def watch_items(look: Callable[[], list[Item]], *, as_json: bool) -> NoReturn:
    """Prints changes forever. JSON has one object per line, with `deleted`. Only the first look's error is fatal."""
    known: dict[tuple[Any, ...], Item] = {}
    widths: dict[str, int] = {}
    with each_note_once() as next_round:
        items, took_s = look(), 0.0
        while True:
            now = {tuple(item.data.get(key) for key in ("constellation", "team", "name")): item for item in items}
            changes = [(item, False) for key, item in now.items() if key not in known or _differs(item, known[key])]
            changes += [(item, True) for key, item in known.items() if key not in now]
            if as_json:
                print(
                    "".join(json.dumps(item.data | {"deleted": gone}) + "\n" for item, gone in changes),
                    end="",
                    flush=True,
                )
            else:
                _show_rows([item.row | {"": "(gone)" * gone} for item, gone in changes], widths)
            known = now
            time.sleep(max(_EVERY_S, took_s * _REST_FOR_EACH_SECOND))
            next_round()
            began_s = time.monotonic()
            try:
                items, took_s = look(), time.monotonic() - began_s
            except OrbitError as error:
                note(f"warning: {error}; still watching")


def _differs(item: Item, other: Item) -> bool:
    return any(value != other.data.get(key) for key, value in item.data.items() if key not in _ALWAYS_CHANGING)


def _show_rows(rows: list[dict[str, Any]], widths: dict[str, int]) -> None:
    lines = [{name: plain(str(cell)) or "-" * bool(name) for name, cell in row.items()} for row in rows]
    if lines and not widths:
        lines.insert(0, {name: name.upper() for name in lines[0]})
    for line in lines:
        widths.update({name: max(len(cell), widths.get(name, 0)) for name, cell in line.items()})
    for line in lines:
        print("   ".join(cell.ljust(widths[name]) for name, cell in line.items()).rstrip(), flush=True)
