"""How a Mission is shown: one line with counts, however many capsules it has."""

import time
from collections.abc import Sequence
from datetime import datetime

from orbit_api.model.mission import Mission, Module
from orbit_api.model.records import AdmittedMission
from orbit_api.model.status import MissionState, MissionStatus
from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.resources import Resources
from orbit_cli.display.item import Item, spelled
from orbit_cli.display.output import note, tallied

_DUPLICATES_TOLD = 10


def mission_item(status: MissionStatus) -> Item:
    admitted, mission, capsules = status.admitted, status.admitted.mission, status.capsules
    requests = Resources.total(capsule.requests for capsule in capsules if not capsule.finished)
    job_id = admitted.job_id if mission.is_job and admitted.job_id else None
    row: dict[str, object] = {
        "name": mission.name,
        "team": mission.team,
        "priority": admitted.priority,
        "placed": status.placed,
        "pending": status.pending if mission.is_batch else sum(each.pending for each in capsules),
        "finished": status.succeeded + status.failed,
        "ready": sum(bool(each.execution and each.execution.ready) for each in capsules),
        "failed": status.failed,
        "requests": requests,
        "state": status.state,
        "user": user_shown(admitted.owner, verified=bool(admitted.verified_user)),
        "job-id": job_id or "",
    }
    data = {
        "requests": spelled(requests),
        "user": admitted.owner,
        "user_verified": bool(admitted.verified_user),
        "job_id": job_id,
        "job_name": mission.job.name if mission.job else "",
        "comment": mission.job.comment if mission.job else "",
        "version": admitted.version,
        "is_job": mission.is_job,
        "gang": mission.gang,
        "images": admitted.images,
        "labels": mission.labels,
        "reason": status.reason,
        "reason_code": status.reason_code,
        "succeeded": status.succeeded,
        "exit_code": status.exit_code,
        "failed_tasks": status.failed_tasks,
        "after": list(mission.after),
        "after_any": list(mission.after_any),
        "held": mission.held,
        "schedule": mission.schedule.cron if mission.schedule else "",
        "time_zone": mission.schedule.time_zone if mission.schedule else "",
        "next_run": next_run(mission, status.admitted.scheduled_s) if status.state is MissionState.SCHEDULED else "",
        "scheduled_by": admitted.scheduled_by,
        "movable": admitted.may_move,
        "moving_to": handover.constellation if (handover := admitted.handover) and not handover.is_arrival else "",
        "moving_from": handover.constellation if handover and handover.is_arrival else "",
        "service_version": None if mission.is_job else admitted.service_version or int(admitted.job_id > 0) or None,
        "runs_images": sorted({image for module in admitted.modules for image in module.images}),
        "moved_from": admitted.moved_from,
        "modules": [module_item(module).data for module in admitted.modules],
    }
    return Item({name: value for name, value in row.items() if name != "job-id"} | data, row)


def with_copies_marked(items: Sequence[Item]) -> list[Item]:
    """Marks each Mission with the other clusters that have its team and name. A moving Mission is not a copy.

    The copies of a service show their versions. Copies of a job are a mistake, and get a warning.
    """
    homes: dict[tuple[str, str], list[str]] = {}
    for data in (data for data, _ in items if not (data["moving_to"] or data["moving_from"])):
        homes.setdefault((data["team"], data["name"]), []).append(data["constellation"])
    twice = {key: names for key, names in homes.items() if names[1:]}
    jobs = {(data["team"], data["name"]) for data, _ in items if data["is_job"]}
    for team, name in [each for each in twice if each in jobs][:_DUPLICATES_TOLD]:
        note(f"warning: Mission {team}/{name} has duplicates: it is in {' and '.join(twice[team, name])}")
    marked = []
    for data, row in items:
        others = [each for each in twice.get((data["team"], data["name"]), ()) if each != data["constellation"]]
        more = {
            "version": data["service_version"] or "",
            "images": ",".join(data["runs_images"]),
            "also-in": ",".join(others),
        }
        marked.append(Item(data | {"duplicate_in": others}, row | more if twice else row))
    return marked


def module_item(module: Module) -> Item:
    envelope = module.envelope
    row: dict[str, object] = {
        "module": module.name,
        "replicas": "one per node" if module.per_node else module.replicas,
        "qos": envelope.qos,
        "requests": envelope.requests,
        "limits": envelope.limits,
        "time-limit": describe_duration(module.time_limit_s) if module.time_limit_s else "",
    }
    data = {"name": module.name, "replicas": module.replicas, "per_node": module.per_node, "qos": envelope.qos}
    data |= {"time_limit_s": module.time_limit_s or None, "array": module.array, "distributed": module.distributed}
    return Item(data | {"requests": spelled(envelope.requests), "limits": spelled(envelope.limits)}, row)


def summary(status: MissionStatus) -> str:
    """How a Mission ended, in one line."""
    counts = tallied([("succeeded", status.succeeded), ("failed", status.failed)]) if status.total > 1 else ""
    reason = status.reason.removeprefix(f"{status.state}: ")
    return f"{status.state}{f' ({counts})' * bool(counts)}{f': {reason}' * bool(reason)}"


def why_no_task(admitted: AdmittedMission, slot: str) -> str:
    """Explains why a task has no capsule, as text to append to the error. Empty if the array has no such task."""
    if not slot or not admitted.modules[0].indexes >> int(slot) & 1:
        return ""
    return ": it was cancelled, or history has dropped it" if admitted.has_pruned(slot) else ": it has not started"


def user_shown(user: str, *, verified: bool) -> str:
    return user if verified or not user else f"{user}(unverified)"


def next_run(mission: Mission, since_s: float) -> str:
    return local_time(mission.schedule.next_s(time.time(), since_s)) if mission.schedule else ""


def local_time(seconds: float) -> str:
    """Formats a Unix time in the local time zone. Returns "" for 0."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds") if 0 < seconds < 1e11 else ""
