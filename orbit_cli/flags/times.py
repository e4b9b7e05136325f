"""Reads the flags that give a length of time or a moment."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, quoted

_PAST_S = 60.0
_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)"


def seconds(value: str, flag: str) -> float:
    """Reads 500ms, 15s, 1h30m, a plain number of seconds, or Slurm's 2:30:00, 2-12, 2-12:30 and 2-12:30:00."""
    text = value if value[-1:].isalpha() else f"{value}s"
    clock = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,4})(?::([0-5]?[0-9]))?(?::([0-5]?[0-9]))?", value)
    if clock and (clock[1] or clock[4]):
        text = "{}d{}h{}m{}s".format(*clock.groups("0"))
    if re.fullmatch(f"({_DURATION_PART})+", text):
        total_s = sum(float(number) * _UNITS_S[unit] for number, unit in re.findall(_DURATION_PART, text))
        if total_s > limits.DURATION_S:
            raise InvalidInput(f"{quoted(value)} is more than a year", flag)
        if total_s >= 0.001:
            return total_s
    if re.fullmatch("[0-9]+:[0-9]+", value):
        raise InvalidInput(f"{quoted(value)} could be hours or minutes; write it like 30m or 0:30:00", flag)
    raise InvalidInput(f"{quoted(value)} is not a length of time, such as 500ms, 15s or 1h", flag)


def time_limit_s(value: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+", value):
        cause = (
            f"{quoted(value)} could be seconds or, as in Slurm, minutes; write it like {value[:20]}s or {value[:20]}m"
        )
        raise InvalidInput(cause, "--time-limit")
    return seconds(value, "--time-limit")


def moment_s(value: str, flag: str) -> float:
    """Reads a date or time such as 2026-01-31T09:00, local unless it has a zone, or how long ago, such as 7d."""
    text, now = value.strip(), datetime.now().astimezone()
    midnight = datetime.combine(now.date(), datetime.min.time())
    if named := {"now": now, "today": midnight, "yesterday": midnight - timedelta(days=1)}.get(text.lower()):
        return named.timestamp()
    if re.fullmatch("[0-9]{2}:[0-9:]+", text):
        text = f"{now.date()}T{text}"
    with suppress(ValueError, OverflowError):
        return max(datetime.fromisoformat(text.upper()).timestamp(), 0.001)
    if text[-1:].isalpha():
        with suppress(InvalidInput):
            return now.timestamp() - seconds(text, flag)
    raise InvalidInput(f"{quoted(value)} is not a date such as 2026-01-31, or up to a year back such as 7d", flag)


def coming_s(text: str, flag: str) -> float:
    """Reads a future time. A duration counts from now, and a time of day that has passed means tomorrow."""
    text = text.strip()
    if found := re.fullmatch(r"(?:now ?\+|\+|in )? ?((?:[0-9.]+(?:ms|[smhd]))+)", text, re.IGNORECASE):
        return time.time() + seconds(found[1].lower(), flag)
    try:
        start_s = moment_s(re.sub(r"(^|[ Tt])([0-9]:)", r"\g<1>0\2", text), flag)
    except InvalidInput:
        raise InvalidInput("is not a time such as 2026-01-31T09:00, 22:00, now or +2h", flag) from None
    if start_s < time.time() - _PAST_S and re.fullmatch("[0-9]{1,2}:[0-9:]+", text):
        return (datetime.fromtimestamp(start_s) + timedelta(days=1)).timestamp()
    if start_s < time.time() - _PAST_S:  # Most likely a slip in the date.
        raise InvalidInput(
            f"{datetime.fromtimestamp(start_s):%Y-%m-%dT%H:%M:%S} has passed; to begin at once, give now", flag
        )
    return start_s
