"""When a Mission that repeats is run. The rules for overlap and for missed runs are those of Kubernetes' CronJob."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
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
_ANY_TIME_S = 1.7e9
_LONGEST_GAP_S = 9 * 366 * 86400  # Between two 29ths of February.


class Overlap(StrEnum):
    """What happens when a run is due and an earlier one has not ended."""

    ALLOW = "Allow"
    FORBID = "Forbid"
    REPLACE = "Replace"


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    """Of the times that were missed, only the last is made up for.

    starting_deadline_s: how late a run may start, or 0 for any time.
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
        check_range(self.starting_deadline_s, 0, limits.DURATION_S, "starting_deadline_s")
        check_range(self.keep_succeeded or 0, 0, limits.FINISHED_MISSIONS, "keep_succeeded")
        check_range(self.keep_failed or 0, 0, limits.FINISHED_MISSIONS, "keep_failed")
        if self.next_s(_ANY_TIME_S) == float("inf"):
            raise InvalidInput(f"{quoted(self.cron)} names no day that ever comes", "cron")

    def next_s(self, after_s: float) -> float:
        """Its first time after that one. Both are in seconds since 1970."""
        return next((each for each in self._times_s(after_s) if each > after_s), float("inf"))

    def latest_s(self, until_s: float) -> float:
        """Its last time that is not after that one."""
        # By halving, since the library's search backwards does not end at some changes of the clocks.
        starts_s = range(max(int(until_s) - _LONGEST_GAP_S, 0), int(until_s) + 1, 60)
        count = bisect_right(starts_s, until_s, key=self.next_s)
        return self.next_s(starts_s[count - 1]) if count else 0.0

    def _times_s(self, from_s: float) -> Iterator[float]:
        from zoneinfo import ZoneInfo  # Only work that has a schedule pays for these imports.

        from cronsim import CronSim, CronSimError

        expression = _MACROS.get(self.cron.strip().lower(), self.cron).replace("?", "*")
        if len(expression.split()) != 5:
            fields = "five fields (minute, hour, day, month and weekday), such as '30 2 * * 1-5', or be like @daily"
            raise InvalidInput(f"{quoted(self.cron)} must have {fields}", "cron")
        try:
            zone = ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            cause = f"{quoted(self.time_zone)} is not a time zone, such as Europe/Berlin or UTC"
            raise InvalidInput(cause, "time_zone") from None
        try:
            return map(datetime.timestamp, CronSim(expression, datetime.fromtimestamp(from_s, zone)))
        except CronSimError as error:
            raise InvalidInput(f"{quoted(self.cron)} has a {str(error).lower()}", "cron") from None
