"""When a Mission that repeats is run. The rules for overlap and for missed runs are those of Kubernetes' CronJob."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import StrEnum

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_range, check_text
from orbit_api.primitives.errors import InvalidInput, quoted

_MACROS = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@hourly": "0 * * * *",
}
_EVERY = "@every "
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]{{1,18}}(?:\.[0-9]{{0,18}})?|\.[0-9]{{1,18}})({'|'.join(_UNITS_S)})"
_ANY_TIME_S = 1.7e9
_LONGEST_GAP_S = 9 * 366 * 86400  # The longest possible gap is between two 29ths of February.


class Overlap(StrEnum):
    """What happens when a run is due and an earlier one has not ended."""

    ALLOW = "Allow"
    FORBID = "Forbid"
    REPLACE = "Replace"


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """When a Mission repeats. If several scheduled times were missed, only the latest is run.

    cron: in Kubernetes' dialect. `@every 90m` counts from `since_s`: the last run's time, or when it was applied.
    starting_deadline_s: how late a run may start, or 0 for no limit.
    keep_succeeded, keep_failed: how many ended runs to keep as Missions, if fewer than the Constellation would.
    """

    cron: str
    time_zone: str = "UTC"
    overlap: Overlap = Overlap.ALLOW
    starting_deadline_s: float = 0.0
    keep_succeeded: int | None = None
    keep_failed: int | None = None

    def __post_init__(self) -> None:
        check_text(self.cron, "cron")
        check_text(self.time_zone, "time_zone")
        _zone_named(self.time_zone)
        check_range(self.starting_deadline_s, 0, limits.DURATION_S, "starting_deadline_s")
        check_range(self.keep_succeeded or 0, 0, limits.FINISHED_MISSIONS, "keep_succeeded")
        check_range(self.keep_failed or 0, 0, limits.FINISHED_MISSIONS, "keep_failed")
        if self.next_s(_ANY_TIME_S) == float("inf"):
            raise InvalidInput(f"{quoted(self.cron)} names no day that ever comes", "cron")

    def next_s(self, after_s: float, since_s: float = 0.0) -> float:
        """The first scheduled time after `after_s`. All times are in seconds since 1970."""
        if period_s := self._period_s():
            return self.latest_s(after_s, since_s) + period_s
        return next((each for each in self._times_s(after_s) if each > after_s), float("inf"))

    def latest_s(self, until_s: float, since_s: float = 0.0) -> float:
        """The last scheduled time at or before `until_s`."""
        if period_s := self._period_s():
            return until_s // 1 - (until_s // 1 - since_s // 1) % period_s
        # Use binary search, since the library's backward search never ends at some daylight saving changes.
        starts_s = range(max(int(until_s) - _LONGEST_GAP_S, 0), int(until_s) + 1, 60)
        count = bisect_right(starts_s, until_s, key=self.next_s)
        return self.next_s(starts_s[count - 1]) if count else 0.0

    def _period_s(self) -> int:
        """The period of `@every`, or else 0. Runs are named by their minute, so the period must be a minute or more."""
        if not (text := self.cron.strip().lower()).startswith(_EVERY):
            return 0
        duration = text.removeprefix(_EVERY).strip()
        parts = re.findall(_DURATION_PART, duration) if re.fullmatch(f"({_DURATION_PART})+", duration) else ()
        if not 60 <= (period_s := int(sum(float(number) * _UNITS_S[unit] for number, unit in parts))) <= _LONGEST_GAP_S:
            raise InvalidInput(f"{quoted(self.cron)} needs a period of a minute or more, such as 90m or 24h", "cron")
        return period_s

    def _times_s(self, from_s: float) -> Iterator[float]:
        from cronsim import CronSim, CronSimError  # Only work that has a schedule pays for this import.

        expression = _MACROS.get(self.cron.strip().lower(), self.cron).replace("?", "*")
        if len(expression.split()) != 5:
            fields = "five fields (minute, hour, day, month and weekday), such as '30 2 * * 1-5'"
            raise InvalidInput(f"{quoted(self.cron)} must have {fields}, or be like @daily or '@every 90m'", "cron")
        try:
            return map(
                datetime.timestamp,
                CronSim(_in_debians_dialect(expression), datetime.fromtimestamp(from_s, _zone_named(self.time_zone))),
            )
        except CronSimError as error:
            raise InvalidInput(f"{quoted(self.cron)} has a {str(error).lower()}", "cron") from None


def _zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(f"{quoted(name)} is not a time zone, such as Europe/Berlin or UTC", "time_zone") from None


def _in_debians_dialect(expression: str) -> str:
    """Converts a cron expression from Kubernetes' dialect to Debian's.

    In both, a date must match either the day or the weekday field, unless one of the two is a wildcard. In Debian, a
    wildcard is any field that starts with a star. In Kubernetes, it is a field that has a star with no step. Debian's
    week also ends at 7, so its `1/2` would include Sunday.
    """

    def spelled(field: str, first: int, last: int) -> str:
        if {"*", "*/1"} & set(terms := field.split(",")):
            return "*"
        return ",".join(re.sub(r"^(\w+)/", rf"\1-{last}/", each.replace("*", str(first))) for each in terms)

    minutes, hours, days, months, weekdays = expression.split()
    return " ".join((minutes, hours, spelled(days, 1, 31), months, spelled(weekdays, 0, 6)))
