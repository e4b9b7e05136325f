"""One listed thing: every key for JSON, and the columns of a table."""

from typing import Any, NamedTuple

from orbit_api.rules.resources import Resources


class Item(NamedTuple):
    data: dict[str, Any]
    row: dict[str, Any]


def spelled(amounts: Resources) -> dict[str, str]:
    return dict(amounts.spelled())
