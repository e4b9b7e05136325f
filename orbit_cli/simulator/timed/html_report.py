"""A replay's results as one HTML file that loads nothing else: utilisation over time, and waits by team and size."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orbit_api.net.pages.rendering import STATIC, Templates
from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_cli.simulator.timed.replay import Fate
from orbit_cli.simulator.timed.report import Figures, TimedResult, figures_of, shown

_STEPS = 160
_MOST_GROUPS = 50
_REASONS_SHOWN = 5


class Inputs(NamedTuple):
    """`notes` are the command's messages about what it skipped or changed in the input files."""

    node_files: Sequence[str]
    log_files: Sequence[str]
    nodes: int
    constellations: int
    notes: Sequence[str]


def as_html(results: Sequence[TimedResult], inputs: Inputs) -> str:
    fates = [fate for each in results for fate in each.fates]
    first_s = min(fate.job.submit_s for fate in fates)
    last_s = max([first_s + 1, *(fate.start_s + fate.run_s for fate in fates if fate.start_s is not None)])
    asked = Resources.total(fate.job.mission.total for fate in results[0].fates)
    resources = [name for name in (CPU, MEMORY, GPU) if results[0].capacity.get(name) and asked.get(name)]
    edges_s = np.linspace(first_s, last_s, _STEPS + 1)
    has_policies = len({each.settings["policy"] for each in results}) > 1
    names = [", ".join(each.settings.values()) if has_policies else each.settings["order"] for each in results]
    busiest_first = {team: position for position, team in enumerate(results[0].figures()[1])}
    return Templates(Path(__file__).parent).render(
        "report.html",
        style=(STATIC / "page.css").read_text(),
        jobs=len(results[0].fates),
        inputs=inputs,
        capacity=Resources({name: n for name, n in results[0].capacity.items() if name in (CPU, MEMORY, GPU)}),
        verdict=_verdict(names, [each.figures()[0] for each in results]),
        never_started=Counter(e.reason for e in results[0].fates if e.start_s is None).most_common(_REASONS_SHOWN),
        names=names,
        totals=[shown(each.figures()[0]) for each in results],
        charts={name: [_utilisation(each, name, edges_s) for each in results] for name in resources},
        ticks=[describe_duration((last_s - first_s) * part / 4) for part in range(5)],
        by_team=_waits(results, lambda fate: (busiest_first[fate.job.mission.team], fate.job.mission.team)),
        by_size=_waits(results, _size_class),
    )


def _verdict(names: Sequence[str], totals: Sequence[Figures]) -> str:
    """The result, in one sentence."""
    waits = sorted((wait_s, n) for n, each in enumerate(totals) if (wait_s := each["mean_wait_s"]) is not None)
    if not waits:
        return "No job could start on these nodes."
    (best_s, best), (worst_s, worst) = waits[0], waits[-1]
    others = ""
    if waits[1:]:
        same = "as under the other settings" if waits[2:] else f"as under {names[worst]}"
        others = (
            f", {same}"
            if round(best_s) == round(worst_s)
            else f", against {describe_duration(round(worst_s))} under {names[worst]}"
        )
    stuck = f", and {count:,.0f} never started" if (count := totals[best]["not_started"]) else ""
    return f"Under {names[best]}, jobs waited {describe_duration(round(best_s))} on average{others}{stuck}."


def _utilisation(result: TimedResult, resource: str, edges_s: Any) -> list[float]:
    """The mean share of the capacity that was in use in each interval between `edges_s`."""
    runs = [(f.start_s, f.run_s, f.job.mission.total.get(resource, 0)) for f in result.fates if f.start_s is not None]
    starts_s, runs_s, amounts = np.array(runs, float).reshape(-1, 3).T
    used_by = [np.clip(edge_s - starts_s, 0, runs_s) @ amounts for edge_s in edges_s]
    shares: list[float] = (np.diff(used_by) / np.diff(edges_s) / result.capacity[resource]).tolist()
    return shares


def _size_class(fate: Fate) -> tuple[int, str]:
    """Groups a job by size in powers of two: by GPUs if it has any, and otherwise by CPUs."""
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
