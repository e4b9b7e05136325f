"""Fills templates. Everything that is put into one is escaped."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from orbit_api.model.advice import command_for
from orbit_api.model.reasons import split_at_preemptor
from orbit_api.net.pages.parts import SHOWN
from orbit_api.primitives.version import VERSION
from orbit_api.rules.quantity import describe_duration

STATIC = Path(__file__).with_name("static")


class Templates:
    """The templates in one folder, which may also use the shared templates."""

    def __init__(self, folder: Path) -> None:
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.filters |= {"duration": lambda seconds: describe_duration(round(seconds)), "utc": _utc}
        self._environment.filters |= {"number": "{:,}".format, "split_at_preemptor": split_at_preemptor}
        self._environment.globals |= {"shown": SHOWN, "version": VERSION, "command_for": command_for}

    def render(self, template: str, /, *, only_live: bool = False, **values: Any) -> str:
        """`only_live` gives only the part that the page's script fetches again."""
        return self._environment.get_template(template).render(values, only_live=only_live, now=datetime.now(UTC))


def _utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}" if 0 < seconds < 1e11 else ""
