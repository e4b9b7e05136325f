"""A replay's results as one HTML file that loads nothing else: utilisation over time, and waits by team and size."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orbit_api.net.pages.rendering import STATIC, Templates
from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_cli.simulator.timed.replay import Fate
from orbit_cli.simulator.timed.report import Figures, TimedResult, figures_of, shown

_STEPS = 160
_MOST_GROUPS = 50


def as_html(results: Sequence[TimedResult]) -> str:
    fates = [fate for each in results for fate in each.fates]
    first_s = min(fate.job.submit_s for fate in fates)
    last_s = max([first_s + 1, *(fate.start_s + fate.run_s for fate in fates if fate.start_s is not None)])
    asked = Resources.total(fate.job.mission.total for fate in results[0].fates)
    resources = [name for name in (CPU, MEMORY, GPU) if results[0].capacity.get(name) and asked.get(name)]
    edges_s = np.linspace(first_s, last_s, _STEPS + 1)
    has_policies = len({each.settings["policy"] for each in results}) > 1
    busiest_first = {team: position for position, team in enumerate(results[0].figures()[1])}
    return Templates(Path(__file__).parent).render(
        "report.html",
        style=(STATIC / "page.css").read_text(),
        jobs=len(results[0].fates),
        names=[", ".join(each.settings.values()) if has_policies else each.settings["order"] for each in results],
        totals=[shown(each.figures()[0]) for each in results],
        charts={name: [_utilisation(each, name, edges_s) for each in results] for name in resources},
        ticks=[describe_duration((last_s - first_s) * part / 4) for part in range(5)],
        by_team=_waits(results, lambda fate: (busiest_first[fate.job.mission.team], fate.job.mission.team)),
        by_size=_waits(results, _size_class),
    )


def _utilisation(result: TimedResult, resource: str, edges_s: Any) -> list[float]:
    """The mean share of the capacity that was in use between each two edges."""
    runs = [(f.start_s, f.run_s, f.job.mission.total.get(resource, 0)) for f in result.fates if f.start_s is not None]
    starts_s, runs_s, amounts = np.array(runs, float).reshape(-1, 3).T
    used_by = [np.clip(edge_s - starts_s, 0, runs_s) @ amounts for edge_s in edges_s]
    shares: list[float] = (np.diff(used_by) / np.diff(edges_s) / result.capacity[resource]).tolist()
    return shares


def _size_class(fate: Fate) -> tuple[int, str]:
    """By powers of two, of GPUs if it has any and otherwise of CPUs."""
    total = fate.job.mission.total
    name = GPU if total.get(GPU) else CPU
    most = 1 << max(-(-total.get(name, 0) // 1000) - 1, 0).bit_length()
    span = f"{most // 2 + 1} to {most}" if most > 2 else "up to 1" if most == 1 else "2"
    return most + (name == GPU) * 2**40, f"{span} {name.upper()}{'s' * (most > 1)}"


def _waits(results: Sequence[TimedResult], group_of: Callable[[Fate], tuple[int, str]]) -> dict[str, Any]:
    """For each group, the figures of each result."""
    grouped: dict[tuple[int, str], list[list[Fate]]] = {}
    for position, result in enumerate(results):
        for fate in result.fates:
            grouped.setdefault(group_of(fate), [[] for _ in results])[position].append(fate)
    rows: Mapping[str, list[Figures]] = {
        group[1]: [figures_of(each, {}, 0) for each in grouped[group]] for group in sorted(grouped)[:_MOST_GROUPS]
    }
    longest_s = max(each["mean_wait_s"] or 0 for row in rows.values() for each in row)
    return {"rows": rows, "longest_s": longest_s or 1, "left_out": max(len(grouped) - _MOST_GROUPS, 0)}
