"""How waiting work and teams' shares are shown."""

from collections.abc import Iterator
from datetime import UTC, datetime

from orbit_api.model.policy import FairShare
from orbit_api.model.queue import QueuedWork
from orbit_api.model.records import Snapshot
from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.resources import PODS, Resources
from orbit_cli.display.item import Item, spelled
from orbit_cli.display.output import UNUSED


def queued_item(work: QueuedWork) -> Item:
    start, waited_s = work.estimated_start, work.waited.total_seconds()
    data = {
        "position": work.position,
        "name": work.mission,
        "team": work.team,
        "user": work.user,
        "module": work.module,
        "capsules": work.capsules,
        "requests": spelled(work.requests),
        "priority": work.priority,
        "time_limit_s": work.time_limit_s or None,
        "waited_s": waited_s,
        "reserved": work.reserved,
        "estimated_start": start and start.isoformat(timespec="seconds"),
        "reason": work.reason,
        "reason_code": work.reason_code,
    }
    row = {
        "position": work.position or "",
        "name": work.mission,
        "team": work.team,
        "user": work.user,
        "priority": work.priority,
        "capsules": work.capsules,
        "size": work.requests,
        "limit": describe_duration(work.time_limit_s) if work.time_limit_s else "",
        "waited": describe_duration(round(waited_s)),
        "start": _from_now(start) + " (reserved)" * work.reserved if start else "",
        "reason": work.reason,
    }
    return Item(data, row)


def standing(work: QueuedWork) -> str:
    """The work's queue position and estimated start, in one line."""
    if not (start := work.estimated_start):
        return f"position {work.position}; no estimated start"
    local = start.astimezone().isoformat(timespec="seconds")
    return f"position {work.position}; estimated start {_from_now(start)}, at {local}{' (reserved)' * work.reserved}"


def share_items(snapshot: Snapshot) -> Iterator[Item]:
    shares = {each.team: each for each in snapshot.fair_shares}
    for team in snapshot.team_shares:
        share, waiting = shares.get(team.team, FairShare()), team.waiting.get(PODS, 0)
        amounts = {"running": team.running, "waiting": team.waiting, "guaranteed": share.guaranteed, "most": share.most}
        data = {
            "name": share.name if team.team in shares else team.team,
            "team": team.team,
            **{name: getattr(team, name) for name in ("weight", "share", "running_share", "use_share", "used_s")},
            **{name: spelled(each) for name, each in amounts.items()},
            "most_per_user": spelled(share.most_per_user),
            "backlog": waiting,
        }
        row = {
            "team": team.team,
            "weight": f"{team.weight:g}",
            "share": f"{team.share:.1%}",
            "runs-now": f"{team.running_share:.1%}",
            "recent-use": f"{team.use_share:.1%}",
            "backlog": waiting,
            "running": _without_pods(team.running),
            "waiting": _without_pods(team.waiting),
            "guaranteed": share.guaranteed,
            "most": share.most,
            "most-per-user": share.most_per_user or UNUSED,
        }
        yield Item(data, row)


def _without_pods(amounts: Resources) -> Resources:
    return Resources({name: amount for name, amount in amounts.items() if name != PODS})


def _from_now(time: datetime) -> str:
    seconds = round((time - datetime.now(UTC)).total_seconds())
    return f"in {describe_duration(seconds)}" if seconds > 0 else "any moment"
