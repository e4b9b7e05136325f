"""A column of times: seconds, ISO 8601, or dates as a spreadsheet saves them. A date with no zone is in UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

from orbit_api.client.files.grid import Row
from orbit_api.primitives.errors import InvalidInput, quoted

_LAST_SECOND = 10**11  # Past the year 5000, and so surely in milliseconds or finer.
_NUMBER = re.compile(r"[+-]?[0-9., ']*([eE][+-]?[0-9]+)?")
_YEAR_LAST = re.compile(r"([0-9]{1,2})[/.-]([0-9]{1,2})[/.-]([0-9]{2}|[0-9]{4})\b")
_LONGEST = 64
_DAYS_TO_1970, _LAST_DAY = 25569, 100_000


class TimeColumn:
    """Call `note` on every row before `seconds`: only the whole column shows whether 1/2 has the day or month first.

    In a column that `has_dates`, a number is seconds since 1970 or, if it is far too small, a spreadsheet's days.
    """

    def __init__(self, column: str, *, has_dates: bool = False) -> None:
        self._has_dates = has_dates
        self._column = column
        self._first_of_kind: dict[str, str] = {}
        self._day_first: bool | None = None
        self._known: dict[str, float] = {}

    def note(self, row: Row) -> None:
        if self._day_first is None and (date := _YEAR_LAST.match(row.text(self._column))):
            self._day_first = True if int(date[1]) > 12 else False if int(date[2]) > 12 else None

    def seconds(self, row: Row) -> float:
        text = row.text(self._column)
        if text not in self._known:
            kind, self._known[text] = self._read(row, text)
            self._first_of_kind.setdefault(kind, row.source)
            if other := next((each for each in self._first_of_kind if each != kind), None):
                raise row.error(self._column, f"{text} is {kind}, but {self._first_of_kind[other]} has {other}")
        return self._known[text]

    def _read(self, row: Row, text: str) -> tuple[str, float]:
        if not text:
            raise row.error(self._column, "is empty")
        if (
            _NUMBER.fullmatch(text)
            and not _YEAR_LAST.match(text)
            and not re.match(r"[0-9]{4}(\.[0-9]{1,2}){2}\b", text)
        ):
            seconds = row.number(self._column) or 0
            if seconds > _LAST_SECOND:
                raise row.error(self._column, f"{text} is too large to be seconds; is it in milliseconds?")
            if self._has_dates and _DAYS_TO_1970 < seconds < _LAST_DAY:
                return "a spreadsheet's date", round((float(seconds) - _DAYS_TO_1970) * 86400)
            return "a number of seconds", float(seconds)
        try:
            time = self._date(text)
            return f"a date {'with' if time.tzinfo else 'without'} a zone", time.replace(
                tzinfo=time.tzinfo or UTC
            ).timestamp()
        except InvalidInput as error:
            raise row.error(self._column, error.cause) from None
        except (ValueError, ArithmeticError):
            raise row.error(
                self._column, f"{quoted(text)} is neither seconds nor a date, such as 2026-01-31T09:00:00Z"
            ) from None

    def _date(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            if len(text) > _LONGEST:
                raise
        numeric = _YEAR_LAST.match(text)
        if numeric and self._day_first is None:
            raise InvalidInput(f"{text} could have the day or the month first; write it like 2026-01-31T09:00:00Z")
        if numeric and int(numeric[2 if self._day_first else 1]) > 12:
            raise InvalidInput(f"{text} has its day and month the other way round from earlier rows")
        # dateutil fills what is missing from `default`, so two readings differ unless the date is whole.
        readings = {
            parser.parse(text, default=default, dayfirst=bool(numeric and self._day_first), tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
        (time,) = readings
        return time


def _zone(name: str | None, offset_s: int | None) -> timezone | None:
    if name and offset_s is None:
        raise InvalidInput(f"the zone {name} could mean several offsets; write one, such as +01:00")
    return None if offset_s is None else timezone(timedelta(seconds=offset_s))
