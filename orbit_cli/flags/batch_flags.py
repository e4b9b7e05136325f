"""The flags of `orbit run` that make an array, a chain, a distributed job or a schedule, as fields of its Mission."""

import re
from collections.abc import Mapping
from typing import Any

from orbit_api.model.control import signal_name
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.running import WarningSignal
from orbit_api.model.schedule import Overlap, Schedule
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_cli.display.output import note
from orbit_cli.flags import options, times

_AFTER = "after", "after_any", "after_start", "after_failure", "after_each"
_NOT_TOGETHER = {
    "array": ("replicas",),
    "schedule": (*_AFTER, "begin"),
    "now": (*_AFTER, "begin", "singleton", "hold", "schedule"),
    "image": ("script", "export_env", "stdout", "stderr", "tasks"),
    "no_requeue": ("retries", "requeue_if_lost"),
}
_SCHEDULE_FLAGS = {"cron": "--schedule", "time_zone": "--time-zone"}


def check(flags: Mapping[str, Any]) -> None:
    if flags["tty"] and flags["command"] and re.fullmatch("[0-9][0-9:-]*", flags["command"][0]):
        raise InvalidInput("gives it a terminal; for a time limit, use --time-limit", "-t")
    for flag, others in _NOT_TOGETHER.items():
        if other := next((each for each in others if flags[flag] and flags[each]), None):
            raise InvalidInput(f"cannot go with {_spelled(other)}", _spelled(flag))
    for flag in ("time_zone", "overlap", "starting_deadline"):
        if flags[flag] and not flags["schedule"]:
            raise InvalidInput("needs --schedule", _spelled(flag))


def module_fields(flags: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if flags["signal"]:
        with at("--signal"):
            fields["warning"] = _warning(flags["signal"])
        if not flags["time_limit"]:
            note("warning: with no --time-limit, --signal is sent only if the team's LimitRange sets one")
    if flags["array"]:
        with at("--array"):
            return fields | _array(flags["array"])
    return fields


def mission_fields(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "labels": options.labels(flags["label"], "--label"),
        "held": flags["hold"],
        "schedule": _schedule(flags) if flags["schedule"] else None,
    }


def _array(text: str) -> dict[str, Any]:
    indexes, percent, at_once = text.partition("%")
    count, at_once = parse_indexes(indexes).bit_count(), at_once.strip()
    if percent and not (at_once.isdecimal() and len(at_once) < 10 and int(at_once)):
        raise InvalidInput(f"{quoted(text)} must end with how many run at once, such as %4")
    return {"array": indexes.strip(), "replicas": min(int(at_once or count), count, limits.CAPSULES_PER_MISSION)}


def _warning(text: str) -> WarningSignal:
    """Reads Slurm's form: [B:]SIGNAL[@SECONDS], by name or number."""
    name, _, before = text.removeprefix("B:").partition("@")
    try:
        return WarningSignal(signal=signal_name(name), before_s=times.seconds(before or "60", "--signal"))
    except InvalidInput as error:
        raise InvalidInput(error.cause) from None


def _schedule(flags: Mapping[str, Any]) -> Schedule:
    overlap, deadline = flags["overlap"].capitalize() or Overlap.ALLOW, flags["starting_deadline"]
    if overlap not in list(Overlap):
        raise InvalidInput(f"{quoted(flags['overlap'])} is not one of {', '.join(Overlap).lower()}", "--overlap")
    deadline_s = times.seconds(deadline, "--starting-deadline") if deadline else 0
    try:
        return Schedule(
            cron=flags["schedule"],
            time_zone=flags["time_zone"] or "UTC",
            overlap=Overlap(overlap),
            starting_deadline_s=deadline_s,
        )
    except InvalidInput as error:
        raise InvalidInput(error.cause, _SCHEDULE_FLAGS[str(error.place[0])]) from None


def _spelled(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")
