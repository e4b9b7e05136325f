"""How real usage, and advice that follows from it, are listed."""

from collections.abc import Iterator, Mapping
from typing import Any

from orbit_api.model.execution import Usage
from orbit_api.model.records import Snapshot
from orbit_api.model.scaling import Recommendation
from orbit_api.rules.quantity import describe_bytes
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_cli.display.item import Item, spelled
from orbit_cli.display.output import UNUSED


def capsule_usage(snapshot: Snapshot) -> Iterator[Item]:
    for capsule in snapshot.capsules:
        if capsule.execution and (usage := capsule.execution.usage):
            names = {"name": capsule.name, "team": capsule.team, "node": capsule.node}
            throttled_s = usage.throttled.total_seconds()
            data = {"mission": capsule.mission, "module": capsule.module, "throttled_s": throttled_s}
            data |= {"requests": spelled(capsule.requests), "limits": spelled(capsule.limits)}
            row = _columns(usage, request=capsule.requests, limit=capsule.limits)
            yield Item(
                names | _figures(usage) | data,
                names | row | {"throttled": f"{throttled_s:.1f}s" * bool(throttled_s)} | _age(usage),
            )


def node_usage(snapshot: Snapshot) -> Iterator[Item]:
    for node, seen in zip(snapshot.nodes, snapshot.node_usage, strict=True):
        if usage := seen.usage:
            data = {"requested": spelled(seen.requested), "allocatable": spelled(node.allocatable)}
            row = _columns(usage, requested=seen.requested, allocatable=node.allocatable)
            yield Item({"name": node.name} | _figures(usage) | data, {"name": node.name} | row | _age(usage))


def _used(usage: Usage) -> Resources:
    return Resources({CPU: usage.cpu_milli, MEMORY: usage.memory_bytes})


def _figures(usage: Usage) -> dict[str, Any]:
    figures: dict[str, Any] = {"cpu_usage_milli": usage.cpu_milli, "memory_usage_bytes": usage.memory_bytes}
    figures |= {"gpu_usage_milli": usage.gpu_milli, "gpu_memory_usage_bytes": usage.gpu_memory_bytes}
    return {"usage": spelled(_used(usage)), **figures, "age_s": usage.age.total_seconds()}


def _columns(usage: Usage, **beside: Mapping[str, int]) -> dict[str, Any]:
    columns = {}
    for name, used in _used(usage).items():
        columns[name] = Resources.describe(name, used)
        for title, amounts in beside.items():
            columns[f"{name}-{title}"] = Resources.describe(name, amounts[name]) if amounts.get(name) else ""
    if usage.gpu_milli is None:
        return columns | {"gpu": UNUSED, "gpu-memory": UNUSED}
    gpus = max(each.get(GPU, 0) for each in beside.values())
    columns["gpu"] = f"{usage.gpu_milli / 1000:.2f}/{gpus / 1000:g}"
    return columns | {"gpu-memory": describe_bytes(usage.gpu_memory_bytes or 0)}


def _age(usage: Usage) -> dict[str, Any]:
    return {"age": f"{usage.age.total_seconds():.0f}s"}


def recommendation_item(advice: Recommendation, constellation: str) -> Item:
    names = {"name": advice.name, "team": advice.team, "module": advice.module, "constellation": constellation}
    amounts = {
        "requests": advice.requests,
        "limits": advice.limits,
        "current_requests": advice.current_requests,
        "current_limits": advice.current_limits,
        "waste": advice.waste,
    }
    data = {"risks": list(advice.risks), "reason": advice.reason, "history_s": advice.history.total_seconds()}
    row = {name.replace("_", "-"): each for name, each in amounts.items()}
    return Item(
        names | {name: spelled(each) for name, each in amounts.items()} | data,
        names | row | {"notes": "; ".join(filter(None, (*advice.risks, advice.reason)))},
    )
