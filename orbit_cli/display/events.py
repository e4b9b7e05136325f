"""How the events of a Mission's capsules are shown."""

import itertools
from collections.abc import Sequence

from orbit_api.model.events import CapsuleEvent
from orbit_cli.display.item import Item
from orbit_cli.display.missions import local_time


def event_item(event: CapsuleEvent) -> Item:
    row = {"time": local_time(event.at_s), "capsule": event.capsule, "event": event.what}
    return Item(row, row)


def event_rows(events: Sequence[CapsuleEvent], most: int) -> list[dict[str, object]]:
    """Rows for the latest events. Consecutive events with the same text share a row."""
    rows: list[dict[str, object]] = []
    for what, group in itertools.groupby(events, key=lambda each: each.what):
        *earlier, last = group
        others = len({each.capsule for each in earlier} - {last.capsule})
        rows.append(
            {
                "time": local_time(last.at_s),
                "capsule": last.capsule + f" and {others} more" * bool(others),
                "event": what,
            }
        )
    return rows[-most:]
