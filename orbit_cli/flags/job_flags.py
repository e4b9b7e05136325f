"""The flags of `orbit run` for what a job waits for, and for running it as Slurm would, as fields of its Mission."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orbit_api.client.login import account_name
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import resolved_task
from orbit_api.model.job_options import (
    Allocation,
    Condition,
    JobOptions,
    Milestone,
    NoticeEvent,
    Notify,
    PrivateEnvironment,
    Streams,
    pack_variables,
)
from orbit_api.model.proposals import Kind, Ref
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.flags import options, times
from orbit_cli.flags.work_filter import chosen_among

_MILESTONES = {
    "after": Milestone.SUCCEEDED,
    "after_any": Milestone.ENDED,
    "after_start": Milestone.STARTED,
    "after_failure": Milestone.FAILED,
    "after_each": Milestone.EACH_TASK,
}


def payload_fields(flags: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if flags["stdout"] or flags["stderr"]:
        fields["streams"] = Streams(output=flags["stdout"], error=flags["stderr"])
    if flags["script"] and flags["command"]:
        try:
            with Path(path := flags["command"][0]).open("rb") as file:
                fields["script"] = file.read(limits.OBJECT_BYTES + 1)
        except OSError as error:
            raise InvalidInput((error.strerror or "").lower(), source=path) from None
        if not fields["script"]:
            raise InvalidInput("is empty", source=path)
    return fields


def module_fields(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "exclusive": flags["exclusive"],
        "no_requeue": flags["no_requeue"],
        "account": account_name() if flags["as_me"] else "",
        "allocation": Allocation(tasks=flags["tasks"]) if flags["tasks"] else None,
    }


def mission_fields(flags: Mapping[str, Any], discovery: Discovery) -> dict[str, Any]:
    """Waiting for whole Missions to succeed or to end needs no job options, and so works in other clusters too."""
    conditions = [each for flag in _MILESTONES for each in _conditions(flags, flag, discovery)]
    plain = {
        flag: [e for e in conditions if e.until is _MILESTONES[flag] and e.task is None and not flags["after_one"]]
        for flag in ("after", "after_any")
    }
    events = tuple(map(NoticeEvent, chosen_among(flags["notify_on"], list(NoticeEvent), "--notify-on")))
    if flags["singleton"] and not flags["job_name"]:
        raise InvalidInput("needs --job-name", "--singleton")
    job = JobOptions(
        name=flags["job_name"],
        comment=flags["comment"],
        begin=datetime.fromtimestamp(times.coming_s(flags["begin"], "--begin"), UTC) if flags["begin"] else None,
        conditions=tuple(each for each in conditions if each not in (*plain["after"], *plain["after_any"])),
        any_condition=flags["after_one"],
        singleton=flags["singleton"],
        notify=Notify(events=events or (NoticeEvent.END,), to=flags["notify_to"])
        if events or flags["notify_to"]
        else None,
        environment=PrivateEnvironment(data=pack_variables(os.environb)) if flags["export_env"] else None,
    )
    names = {flag: tuple(each.mission for each in found) for flag, found in plain.items()}
    return {**names, "job": None if job == JobOptions() else job}


def _conditions(flags: Mapping[str, Any], flag: str, discovery: Discovery) -> list[Condition]:
    """Refuses an empty name, which usually comes from a script's variable after a failed command."""
    spelled, found = "--" + flag.replace("_", "-"), []
    if any(not each.strip(" ,") for each in flags[flag] or ()):
        raise InvalidInput("is empty", spelled)
    for name in dict.fromkeys(options.split(flags[flag])):
        ref, task = resolved_task(discovery, Ref(Kind.MISSION, name, flags["team"]))
        if ref.team != flags["team"]:
            raise InvalidInput(f"job {name} is team {ref.team}'s, and work waits only for its own team's", spelled)
        found.append(Condition(mission=ref.name, until=_MILESTONES[flag], task=task))
    return found
