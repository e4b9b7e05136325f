"""How each kind of thing is listed: every key for JSON, and the columns of a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import TypeVar

from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.execution import Execution
from orbit_api.model.policy import Bounds
from orbit_api.model.proposals import Kind
from orbit_api.model.records import Capsule, CapsuleState, Snapshot
from orbit_api.model.reports import Member, TeamConsumption
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.status import statuses_in
from orbit_api.rules.constraints import Ability
from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources
from orbit_api.rules.selectors import Selector
from orbit_cli.display.item import Item, spelled
from orbit_cli.display.missions import local_time, mission_item
from orbit_cli.display.output import UNUSED, pairs
from orbit_cli.display.queue import share_items
from orbit_cli.display.services import budget_items

T = TypeVar("T")


def out_of(name: str, part: Mapping[str, int], whole: Mapping[str, int]) -> str:
    if not whole.get(name):
        return ""
    return f"{Resources.describe(name, part.get(name, 0))}/{Resources.describe(name, whole[name])}"


def _others(amounts: Mapping[str, int], show: Callable[[str], str]) -> str:
    """The resources that have no column of their own."""
    return ", ".join(
        f"{name} {show(name)}" for name, n in amounts.items() if n and name not in (CPU, MEMORY, GPU, PODS)
    )


def across(answers: Mapping[Endpoint, T], listing: Callable[[T], Iterator[Item]], *, named: bool) -> list[Item]:
    """Lists all answers. Rows get a Constellation column if there are several Constellations, or if `named`."""
    named = named or len(answers) > 1
    return [
        Item(data | {"constellation": endpoint.name}, {"constellation": endpoint.name} | row if named else row)
        for endpoint, answer in sorted(answers.items())
        for data, row in listing(answer)
    ]


def member_item(member: Member) -> Item:
    summary, age_s = member.summary, member.age.total_seconds()
    data = {
        "name": summary.name,
        "id": summary.id,
        "address": summary.address,
        "context": summary.context,
        "version": summary.version,
        "page_url": summary.page_url,
        "health": member.health,
        "reason": summary.health_reason,
        "age_s": age_s,
        "labels": summary.labels,
        "node_count": summary.node_count,
        "mission_count": summary.mission_count,
        "capacity": spelled(summary.capacity),
        "used": spelled(summary.used),
        "pending": spelled(summary.pending),
    }
    health = f"{member.health} ({summary.health_reason})" if summary.health_reason else member.health
    row: dict[str, object] = {"name": summary.name, "health": health, "age": f"{age_s:.0f}s"}
    row |= {"nodes": summary.node_count, "missions": summary.mission_count, "pending": summary.pending.get(PODS, 0)}
    row |= {name: out_of(name, summary.used, summary.capacity) for name in (CPU, MEMORY, GPU)}
    return Item(data, row | {"version": summary.version, "address": summary.address, "labels": pairs(summary.labels)})


def consumption_item(team: TeamConsumption) -> Item:
    shares = team.constellations
    data = {
        "team": team.team,
        "amount": spelled(team.amount),
        "budget": spelled(team.budget),
        "over_budget": team.over_budget,
        "constellations": [
            {"constellation": each.constellation, "amount": spelled(each.amount), "stale": each.stale}
            for each in shares
        ],
    }
    names = [each.constellation + " (silent)" * each.stale for each in sorted(shares, key=lambda s: not s.stale)]
    row = {
        "team": team.team,
        **{name: Resources.describe(name, team.amount.get(name, 0)) for name in (CPU, MEMORY, GPU, PODS)},
        "other": _others(team.amount, lambda name: Resources.describe(name, team.amount[name])),
        "budget": f"{team.budget}{' (over)' * team.over_budget}",
        "constellations": ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else ""),
    }
    return Item(data, row)


def capsule_item(capsule: Capsule) -> Item:
    execution = capsule.execution or Execution()
    row: dict[str, object] = {
        "name": capsule.name,
        "mission": capsule.mission,
        "team": capsule.team,
        "node": capsule.node,
        "state": capsule.state,
        "qos": capsule.qos,
        "requests": capsule.requests,
        "reason": capsule.reason,
    }
    more: dict[str, object] = {"module": capsule.module, "gpus": list(capsule.gpus), "limits": spelled(capsule.limits)}
    more |= {"ports": list(capsule.ports), "reason_code": capsule.reason_code}
    times = {"started_at": execution.started_at, "finished_at": execution.finished_at}
    more |= {name: time.isoformat(timespec="milliseconds") if time else "" for name, time in times.items()}
    more |= {name: getattr(execution, name) for name in ("ready", "restarts", "oom_kills", "exit_code")}
    more |= {"peak_cpu_milli": execution.peak_cpu_milli, "peak_memory_bytes": execution.peak_memory_bytes}
    unready = capsule.state is CapsuleState.RUNNING and not execution.ready
    shown = {"state": capsule.state + ",NotReady" * unready}
    return Item(row | {"requests": spelled(capsule.requests)} | more, row | shown)


def execution_rows(capsules: Iterable[Capsule]) -> Iterator[dict[str, object]]:
    for capsule in capsules:
        if (execution := capsule.execution) and execution.started_at:
            times = {"started": execution.started_at, "finished": execution.finished_at}
            row: dict[str, object] = {"capsule": capsule.name}
            row |= {
                name: time.astimezone().isoformat(timespec="seconds") if time else "" for name, time in times.items()
            }
            code = "" if execution.exit_code is None else execution.exit_code
            yield row | {"exit-code": code, "restarts": execution.restarts, "oom-kills": execution.oom_kills}


def _capsules(snapshot: Snapshot) -> Iterator[Item]:
    return map(capsule_item, snapshot.capsules)


def _nodes(snapshot: Snapshot) -> Iterator[Item]:
    for node, usage in zip(snapshot.nodes, snapshot.node_usage, strict=True):
        data = {
            "name": node.name,
            "allocatable": spelled(node.allocatable),
            "capacity": spelled(node.capacity),
            "requested": spelled(usage.requested),
            "gpu_model": node.gpu_model,
            "gpus_free_milli": list(usage.gpus_free_milli),
            "ready": node.ready,
            "cordoned": bool(node.cordoned),
            "draining": node.draining,
            "reason": node.why_out_of_use,
            "unhealthy": bool(node.health_fault),
            "set_aside": bool(node.set_aside),
            "downtime": node.downtime,
            "failed_gpus": list(node.failed_gpus),
            "agent_version": node.agent_version,
            "needs_upgrade": node.needs_upgrade,
            "agent": bool(node.agent),
            "images": Ability.IMAGES in node.abilities,
            "address": node.address,
            "notes": list(usage.notes),
            "labels": node.all_labels,
            "taints": [{"key": each.key, "value": each.value, "effect": each.effect} for each in node.taints],
        }
        row: dict[str, object] = {"name": node.name}
        status = ("Ready" if node.ready else "NotReady") + ",Cordoned" * bool(node.cordoned)
        row["status"] = ",".join([status, *node.conditions])
        row |= {name: out_of(name, usage.requested, node.allocatable) for name in (CPU, MEMORY, GPU, PODS)}
        row["other"] = _others(node.allocatable, partial(out_of, part=usage.requested, whole=node.allocatable))
        row |= {"model": node.gpu_model, "taints": ",".join(map(str, node.taints))}
        row["agent"] = "yes" + ",images" * bool(data["images"]) if node.agent else "no"
        yield Item(data, row | {"version": node.agent_version, "reason": node.why_out_of_use or UNUSED})


def _quotas(snapshot: Snapshot) -> Iterator[Item]:
    usage = {each.team: each.used for each in snapshot.team_usage}
    for quota in snapshot.quotas:
        used = QuotaAmounts({key: usage[quota.team].get(key, 0) for key in quota.hard})
        names: dict[str, object] = {"name": quota.name, "team": quota.team}
        shown = (f"{key} {used.describe(key, used[key])}/{used.describe(key, n)}" for key, n in quota.hard.items())
        yield Item(names | {"hard": spelled(quota.hard), "used": spelled(used)}, names | {"used": ", ".join(shown)})


def _limit_ranges(snapshot: Snapshot) -> Iterator[Item]:
    def of(bounds: Bounds) -> dict[str, Resources]:
        return {"min": bounds.min, "max": bounds.max, "max_ratio": bounds.max_ratio}

    for each in snapshot.limit_ranges:
        defaults = {"default_requests": each.default_requests, "default_limits": each.default_limits}
        data: dict[str, object] = {"name": each.name, "team": each.team}
        row = data | defaults
        data |= {name: spelled(amounts) for name, amounts in defaults.items()}
        for part, bounds in (("payload", each.payload), ("capsule", each.capsule)):
            data[part] = {name: spelled(amounts) for name, amounts in of(bounds).items()}
            row[part] = "; ".join(f"{name} {amounts}" for name, amounts in of(bounds).items() if amounts)
        for name, seconds in (
            ("default_time_limit", each.default_time_limit_s),
            ("max_time_limit", each.max_time_limit_s),
        ):
            data[f"{name}_s"], row[name] = seconds, describe_duration(seconds) if seconds else ""
        yield Item(data, row)


def _downtimes(snapshot: Snapshot) -> Iterator[Item]:
    for each in sorted(snapshot.downtimes, key=lambda downtime: downtime.start):
        requirements = (
            *Selector(each.node_selector).all_requirements,
            *(r for t in each.node_affinity for r in t.requirements),
        )
        nodes = ", ".join(f"{r.key} {r.operator} {','.join(r.values)}".strip() for r in requirements)
        end = each.start + timedelta(seconds=each.duration_s)
        data = {
            "name": each.name,
            "start": each.start.isoformat(),
            "end": end.isoformat(),
            "duration_s": each.duration_s,
        }
        row = {"name": each.name, "start": local_time(each.start_s), "end": local_time(each.end_s)}
        rest = {"nodes": nodes.replace(" Equal ", "=") or "all", "reason": each.reason}
        yield Item(data | rest, row | rest)


def _priority_classes(snapshot: Snapshot) -> Iterator[Item]:
    for each in snapshot.priority_classes:
        row = {"name": each.name, "value": each.value, "global_default": each.global_default, "preempts": each.preempts}
        yield Item(row, row)


def _keys_of(listed: Iterable[Secret | ConfigMap]) -> Iterator[Item]:
    for each in listed:
        names: dict[str, object] = {"name": each.name, "team": each.team}
        yield Item(names | {"keys": list(each.data)}, names | {"keys": ", ".join(each.data)})


def autoscaler_items(snapshot: Snapshot) -> Iterator[Item]:
    for each, status in zip(snapshot.autoscalers, snapshot.autoscaler_statuses, strict=True):
        names: dict[str, object] = {"name": each.name, "team": each.team, "mission": each.mission_key.name}
        targets = [f"{name} {percent}%" for name, percent in each.percent_targets.items()]
        row = {
            "targets": ", ".join(filter(None, [*targets, str(each.average)])),
            "min": each.min_replicas,
            "max": each.max_replicas,
            "replicas": "" if status.replicas is None else status.replicas,
            "decision": status.decision,
        }
        data = {
            "module": each.module,
            "utilization": dict(each.percent_targets),
            "average": spelled(each.average),
            "min_replicas": each.min_replicas,
            "max_replicas": each.max_replicas,
            "replicas": status.replicas,
            "decision": status.decision,
            "last_change": status.last_change,
            "last_change_at": status.last_change_at.isoformat(timespec="seconds") if status.last_change_at else "",
        }
        yield Item(names | data, names | row)


LISTINGS: dict[Kind, Callable[[Snapshot], Iterator[Item]]] = {
    Kind.MISSION: lambda snapshot: map(mission_item, statuses_in(snapshot)),
    Kind.CAPSULE: _capsules,
    Kind.NODE: _nodes,
    Kind.QUOTA: _quotas,
    Kind.LIMIT_RANGE: _limit_ranges,
    Kind.PRIORITY_CLASS: _priority_classes,
    Kind.DOWNTIME: _downtimes,
    Kind.AUTOSCALER: autoscaler_items,
    Kind.DISRUPTION_BUDGET: budget_items,
    Kind.FAIR_SHARE: share_items,
    Kind.SECRET: lambda snapshot: _keys_of(snapshot.secrets),
    Kind.CONFIG_MAP: lambda snapshot: _keys_of(snapshot.config_maps),
}
