"""How ended work and its totals are shown."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from orbit_api.model.history import EndedRun, UsageTotal
from orbit_api.primitives.limits import MIB
from orbit_api.rules.quantity import describe_bytes, describe_duration, describe_milli
from orbit_api.rules.resources import CPU, GPU, MEMORY
from orbit_cli.display.item import Item, spelled
from orbit_cli.display.missions import local_time, user_shown
from orbit_cli.display.output import UNUSED

LABEL = "label:"
HOURS = ("cpu_hours", "gpu_hours", "memory_gib_hours")
RUN_COLUMNS = (
    *(
        "constellation",
        "name",
        "mission",
        "module",
        "slot",
        "team",
        "user",
        "user_verified",
        "node",
        "state",
        "exit_code",
    ),
    *("reason", "queued_at", "started_at", "finished_at", "run_s", "restarts", "cpu", "gpu", "memory_gib"),
    *("peak_cpu_milli", "peak_memory_bytes", "reason_code", "mean_gpu_milli", "peak_gpu_memory_bytes"),
)


def run_item(run: EndedRun) -> Item:
    times = {"queued_at": run.queued_s, "started_at": run.started_s, "finished_at": run.ended_s}
    data = {
        **{name: getattr(run, name) for name in ("name", "mission", "module", "slot", "team", "user", "user_verified")},
        "node": run.node,
        "state": run.end,
        "exit_code": run.exit_code,
        "reason": run.reason,
        "reason_code": run.reason_code,
        **{name: _in_utc(seconds) for name, seconds in times.items()},
        "run_s": run.run_s,
        "restarts": run.restarts,
        "requests": spelled(run.requests),
        "cpu": run.requests.get(CPU, 0) / 1000,
        "gpu": run.requests.get(GPU, 0) / 1000,
        "memory_gib": run.requests.get(MEMORY, 0) / (1024 * MIB),
        "peak_cpu_milli": run.peak_cpu_milli if run.peak_memory_bytes else None,
        "peak_memory_bytes": run.peak_memory_bytes or None,
        "mean_gpu_milli": run.mean_gpu_milli,
        "peak_gpu_memory_bytes": run.peak_gpu_memory_bytes,
        "labels": run.labels,
        "job_id": run.job.id if run.job else None,
    }
    row = {
        "name": run.name,
        "team": run.team,
        "user": user_shown(run.user, verified=run.user_verified),
        "state": run.end,
        "exit": "" if run.exit_code is None else run.exit_code,
        "started": local_time(run.started_s)[:19],
        "ended": local_time(run.ended_s)[:19],
        "ran": describe_duration(round(run.run_s, 2)) if run.started_s else "",
        "node": run.node,
        "requests": run.requests,
        "peak-cpu": describe_milli(run.peak_cpu_milli) if run.peak_memory_bytes else "",
        "peak-memory": describe_bytes(run.peak_memory_bytes) if run.peak_memory_bytes else "",
        "mean-gpu": UNUSED if run.mean_gpu_milli is None else f"{run.mean_gpu_milli / 1000:.2f}",
        "peak-gpu-memory": UNUSED if run.peak_gpu_memory_bytes is None else describe_bytes(run.peak_gpu_memory_bytes),
        "reason": run.reason,
    }
    return Item(data, row)


def total_items(totals: Iterable[tuple[str, UsageTotal]], by: Sequence[str]) -> list[Item]:
    """Adds up the totals that agree in the columns `by`. Each total is paired with its Constellation's name."""
    sums: dict[tuple[str, ...], dict[str, Any]] = {}
    for where, total in totals:
        own = {"team": total.team, "user": total.user, "constellation": where}
        key = tuple(own[name] if name in own else total.labels.get(name.removeprefix(LABEL), "") for name in by)
        row = sums.setdefault(key, dict(zip(by, key, strict=True)) | {"runs": 0} | dict.fromkeys(HOURS, 0.0))
        for name in ("runs", *HOURS):
            row[name] += getattr(total, name)
    return [
        Item(
            data,
            {
                name.replace("_", "-") if name in HOURS else name: _rounded(value) if name in HOURS else value
                for name, value in data.items()
            },
        )
        for _, data in sorted(sums.items())
    ]


def _rounded(hours: float) -> str:
    return f"{hours:.2f}" if hours >= 0.1 or not hours else f"{hours:.4f}"


def _in_utc(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds") if seconds else ""
