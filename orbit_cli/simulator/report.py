"""Shows one run in full, or several side by side."""

from collections import Counter
from dataclasses import asdict
from fractions import Fraction
from typing import NamedTuple

from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_cli.display.item import spelled
from orbit_cli.display.output import counted, show, show_fields, show_table
from orbit_cli.simulator.figures import Figures, NodeFigures
from orbit_cli.simulator.scenario import Factors

_BAR = 20
_REASONS = 5


class Result(NamedTuple):
    policy: str
    factors: Factors
    figures: Figures

    @property
    def settings(self) -> dict[str, object]:
        def number(factor: Fraction | None) -> float | None:
            return None if factor is None else float(factor)

        return {
            "policy": self.policy,
            "request_factor": number(self.factors.request),
            "usage_growth": number(self.factors.usage),
            "limit_factor": number(self.factors.limit),
        }


def as_json(result: Result) -> dict[str, object]:
    figures = result.figures
    return {
        **result.settings,
        **figures.totals,
        "fits": not figures.totals["unplaced"],
        "placements": list(map(asdict, figures.placements)),
        "not_placed": list(map(asdict, figures.not_placed)),
        "nodes": [
            {
                "name": n.name,
                "allocatable": spelled(n.allocatable),
                "reserved": spelled(n.reserved),
                "used": spelled(n.used),
            }
            for n in figures.nodes
        ],
    }


def show_comparison(results: list[Result]) -> None:
    varied = [name for name in results[0].settings if len({each.settings[name] for each in results}) > 1]
    show_table([{name: each.settings[name] for name in varied} | _totals(each.figures) for each in results])


def show_run(figures: Figures, most_nodes: int) -> None:
    show_fields({name.replace("_", " "): value for name, value in _totals(figures).items()})
    unplaced = sum(each.capsules for each in figures.not_placed)
    show()
    show(f"It does not fit: {counted(unplaced, 'capsule')} found no place." if unplaced else "It fits.")
    examples = {each.reason: each for each in reversed(figures.not_placed)}
    for reason, count in Counter(each.reason for each in figures.not_placed).most_common(_REASONS):
        show(f"  {examples[reason].name}{f' and {count - 1} more' if count > 1 else ''}: {reason}")
    if not most_nodes:
        return
    show()
    show_table([row for node in figures.nodes[:most_nodes] for row in _bars(node)])
    if more := figures.nodes[most_nodes:]:
        show(f"and {len(more)} more nodes (--bars)")


def _totals(figures: Figures) -> dict[str, object]:
    shown: dict[str, object] = {}
    for name, value in figures.totals.items():
        if name == "gpu_allocated_percent":
            if any(GPU in node.allocatable for node in figures.nodes):
                shown["gpu_allocated"] = f"{value:.2f}%"
        elif name.endswith("_milli") and value is not None:
            shown[name.removesuffix("_milli")] = Resources.describe(CPU, int(value))
        else:
            shown[name.removesuffix("_milli")] = "unknown" if value is None else value
    return shown


def _bars(node: NodeFigures) -> list[dict[str, object]]:
    def bar(name: str, amount: int) -> str:
        whole = node.allocatable[name]
        filled = min(round(_BAR * amount / whole), _BAR)
        return f"[{'#' * filled}{'.' * (_BAR - filled)}{'!' if amount > whole else ']'} {amount / whole:4.0%}"

    return [
        {
            "node": node.name,
            "resource": f"{name} {Resources.describe(name, node.allocatable[name])}",
            "reserved": bar(name, node.reserved.get(name, 0)),
            "used": bar(name, node.used[name]) if name in node.used else "unknown",
        }
        for name in (CPU, MEMORY, GPU)
        if node.allocatable.get(name)
    ]
