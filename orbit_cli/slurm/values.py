"""Slurm's ways of writing times, lengths of time and amounts of memory. A parser raises ValueError."""

import math
import os
import re
import time
from datetime import datetime, timedelta

from orbit_api.primitives.limits import DURATION_S

_UNITS = "KMGTP"
_UNITS_S = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_TIMES_OF_DAY = {"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
_DATES = "%Y-%m-%d", "%m/%d/%y", "%m/%d", "%m.%d.%y", "%m.%d", "%m%d%y", "%m%d"
_CLOCK = re.compile(r"(?:^|[t -])([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?(am|pm)?(?=$| )")


def parse_limit_s(text: str) -> float:
    """Parses MINUTES[:SECONDS], H:M:S or D-H[:M[:S]], rounded up to whole minutes. 0 means no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return 0.0
    if not (found := re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?", text)):
        raise ValueError(text)
    days, first, second, third = (int(each or 0) for each in found.groups())
    seconds = ((days * 24 + first) * 60 + second) * 60 + third if found[1] or found[4] else first * 60 + second
    return float(min(math.ceil(seconds / 60) * 60, DURATION_S))


def parse_moment_s(text: str, *, is_past: bool = False) -> float:
    """Parses a date or time. A time of day alone means its next occurrence or, with `is_past`, that time today."""
    text, now = text.strip().lower(), datetime.now().replace(microsecond=0)
    if found := re.fullmatch(r"now(?:([+-][0-9]{1,9}) ?(?:(second|minute|hour|day|week)s?)?)?", text):
        return time.time() + int(found[1] or 0) * _UNITS_S[found[2] or "second"]
    for word, clock in _TIMES_OF_DAY.items():
        text = text.replace(word, clock)
    hour, minute, second, half = found.groups("") if (found := _CLOCK.search(text)) else ("", "", "", "")
    date = (text[: found.start()] + text[found.end() :] if found else text).strip()
    if not found and (whole_hour := re.fullmatch(r"(.*-[0-9]{2})t([0-9]{2})", date)):
        date, hour = whole_hour.groups()
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    day = {"": now, "today": now, "tomorrow": now + timedelta(days=1)}.get(date) or _date_in(date, now)
    moment = day.replace(hour=hours, minute=int(minute or 0), second=int(second or 0))
    if not text:
        raise ValueError(text)
    return (moment + timedelta(days=not date and not is_past and moment < now)).timestamp()


def _date_in(text: str, now: datetime) -> datetime:
    for form in (each for each in _DATES if "/" in each or "." in each or "-" in each or len(text) == len(each)):
        try:
            has_year = "%y" in form.lower()
            return datetime.strptime(text + f" {now.year}" * (not has_year), form + " %Y" * (not has_year))
        except ValueError:
            continue
    raise ValueError(text)


def parse_mib(text: str) -> int:
    """Parses an amount of memory into MiB, which is the default unit. Slurm's units are powers of 1,024."""
    if not (found := re.fullmatch(r"([0-9]{1,12})(?:([KMGT])(?:I?B)?)?", text.strip().upper())):
        raise ValueError(text)
    return -(-int(found[1]) * 1024 ** _UNITS.index(found[2] or "M") // 1024)  # type: ignore[no-any-return]


def spell_bytes(size: int, unit: str = "", *, least: str = "M") -> str:
    """Formats a size in `unit` if given, or else in the largest unit in which it is a multiple of 0.5."""
    position, amount = _UNITS.index(least), math.ceil(size / 1024 ** (_UNITS.index(least) + 1)) * 1.0
    if unit:
        position, amount = _UNITS.index(unit), amount * 1024 ** (position - _UNITS.index(unit))
    while not unit and amount >= 1024 and not amount % 512 and position < len(_UNITS) - 1:
        position, amount = position + 1, amount / 1024
    return f"{amount:.{2 * (not amount.is_integer())}f}{_UNITS[position]}" if size else "0"


def spell_moment(seconds: float, missing: str = "Unknown") -> str:
    form = os.environ.get("SLURM_TIME_FORMAT", "")
    return time.strftime(form if "%" in form else "%Y-%m-%dT%H:%M:%S", time.localtime(seconds)) if seconds else missing


def spell_duration(seconds: float, *, is_short: bool = False) -> str:
    """Formats as [D-]HH:MM:SS. With `is_short`, leading zeros and zero hours are left out."""
    minutes, second = divmod(max(int(seconds), 0), 60)
    (days, hour), minute = divmod(minutes // 60, 24), minutes % 60
    if days or not is_short:
        return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def spell_limit(seconds: float, *, is_short: bool = False) -> str:
    return spell_duration(seconds, is_short=is_short) if seconds else "UNLIMITED"
