"""The waits, slowdown and utilisation of a replay, for all jobs and by team."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from orbit_api.rules.quantity import describe_duration
from orbit_api.rules.resources import CPU, GPU, MEMORY
from orbit_cli.display.output import counted, show, show_fields, show_table
from orbit_cli.simulator.timed.replay import Fate

_SHORTEST_RUN_S = 10.0
_TEAMS_SHOWN = 20
_REASONS_SHOWN = 5

Figures = dict[str, float | None]


class TimedResult(NamedTuple):
    settings: dict[str, str]
    fates: Sequence[Fate]
    capacity: Mapping[str, int]
    rebalances: bool = False

    def figures(self) -> tuple[Figures, dict[str, Figures]]:
        """The figures for all jobs, and for each team, in descending order of CPU use."""
        first_s = min(fate.job.submit_s for fate in self.fates)
        last_s = max((fate.start_s + fate.run_s for fate in self.fates if fate.start_s is not None), default=first_s)
        by_team: dict[str, list[Fate]] = {}
        for fate in self.fates:
            by_team.setdefault(fate.job.mission.team, []).append(fate)
        teams = {team: figures_of(fates, self.capacity, last_s - first_s) for team, fates in by_team.items()}
        busiest_first = sorted(teams, key=lambda team: (-(teams[team]["cpu_utilisation"] or 0), team))
        whole = figures_of(self.fates, self.capacity, last_s - first_s) | {"span_s": last_s - first_s}
        whole |= {"moves": sum(bool(fate.moved_from) for fate in self.fates)} if self.rebalances else {}
        return whole, {team: teams[team] for team in busiest_first}


def figures_of(fates: Sequence[Fate], capacity: Mapping[str, int], span_s: float) -> Figures:
    ran = [fate for fate in fates if fate.start_s is not None]
    waits_s = np.array([fate.start_s - fate.job.submit_s for fate in fates if fate.start_s is not None])
    runs_s = np.array([fate.run_s for fate in ran])
    slowdowns = np.maximum((waits_s + runs_s) / np.maximum(runs_s, _SHORTEST_RUN_S), 1)
    figures: Figures = {
        "started": len(ran),
        "not_started": len(fates) - len(ran),
        "cut_short": sum(fate.run_s < fate.job.run_s for fate in ran),
        "preemptions": sum(fate.preemptions for fate in fates),
        "mean_wait_s": float(waits_s.mean()) if ran else None,
        "median_wait_s": float(np.median(waits_s)) if ran else None,
        "p95_wait_s": float(np.percentile(waits_s, 95)) if ran else None,
        "max_wait_s": float(waits_s.max()) if ran else None,
        "mean_bounded_slowdown": float(slowdowns.mean()) if ran else None,
    }
    totals = [fate.job.mission.total for fate in ran]
    for name in (CPU, MEMORY, GPU):
        used = float(np.array([total.get(name, 0) for total in totals], float) @ runs_s)
        figures[f"{name}_utilisation"] = used / capacity[name] / span_s if capacity.get(name) and span_s else None
    return figures


def as_json(result: TimedResult) -> dict[str, object]:
    whole, teams = result.figures()
    return {
        **result.settings,
        **whole,
        "teams": [{"team": team, **figures} for team, figures in teams.items()],
        "jobs": [
            {
                "name": fate.job.mission.name,
                "team": fate.job.mission.team,
                "user": fate.job.mission.user,
                "submit_s": fate.job.submit_s,
                "start_s": fate.start_s,
                "end_s": None if fate.start_s is None else fate.start_s + fate.run_s,
                "constellation": fate.constellation,
                "moved_from": fate.moved_from,
                "reason": fate.reason,
            }
            for fate in result.fates
        ],
    }


def show_comparison(results: Sequence[TimedResult]) -> None:
    show_table([{**each.settings, **shown(each.figures()[0])} for each in results])
    _show_never_started(max(results, key=lambda each: sum(fate.start_s is None for fate in each.fates)))


def show_run(result: TimedResult) -> None:
    whole, teams = result.figures()
    show_fields({name.replace("-", " "): value for name, value in {**result.settings, **shown(whole)}.items()})
    _show_never_started(result)
    show()
    show_table([{"team": team, **shown(teams[team])} for team in list(teams)[:_TEAMS_SHOWN]])
    if len(teams) > _TEAMS_SHOWN:
        show(f"and {counted(len(teams) - _TEAMS_SHOWN, 'more team')} (-o json)")


def _show_never_started(result: TimedResult) -> None:
    if stuck := [fate for fate in result.fates if fate.start_s is None]:
        show()
        show(f"{counted(len(stuck), 'job')} never started.")
        examples = {fate.reason: fate.job.mission.name for fate in reversed(stuck)}
        for reason, count in Counter(fate.reason for fate in stuck).most_common(_REASONS_SHOWN):
            show(f"  {examples[reason]}{f' and {count - 1} more' if count > 1 else ''}: {reason}")


def shown(figures: Figures) -> dict[str, str]:
    cells: dict[str, str] = {}
    for name, value in figures.items():
        label = name.removesuffix("_s").replace("mean_bounded_", "").replace("_", "-")
        if name.endswith("_utilisation"):
            cells |= {} if value is None else {label.replace("utilisation", "used"): f"{value:.1%}"}
        elif value is None:
            cells[label] = ""
        else:
            cells[label] = describe_duration(value) if name.endswith("_s") else f"{round(value, 1):.10g}"
    return cells
