"""What the page shows, as plain values."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fleet.core.plane import Plane
from orbit_api.errors import InvalidInput, at, quoted
from orbit_api.model.hints import Question
from orbit_api.model.reports import Health, Member, Shape, Summary
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS, Resources, highest_share
from orbit_api.rules.selectors import Selector

ROWS = 100
SHOWN = (CPU, MEMORY, GPU)


class Bar(NamedTuple):
    name: str
    percent: int
    text: str


def fleet_view(plane: Plane, query: Mapping[str, str], now_s: float) -> dict[str, Any]:
    """Those that need looking at come first, so the first page serves at any size."""
    members, wanted = list(plane.members(now_s)), query.get("find", "").strip().casefold()
    found = [each for each in members if wanted in _searchable(each)]
    found.sort(key=lambda each: each.health is Health.HEALTHY)
    pages = max(-(-len(found) // ROWS), 1)
    asked = query.get("page", "1")
    page = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 9 else 1
    teams = sorted(plane.consumption(now_s), key=lambda each: -highest_share(each.amount, each.budget, each.budget))
    return {
        "counts": Counter(each.health for each in members),
        "warming_up": plane.warming_up(now_s),
        "rows": [_row(each) for each in found[(page - 1) * ROWS : page * ROWS]],
        "found": len(found),
        "page": page,
        "pages": pages,
        "teams": [(each, _bars(each.amount, each.budget, each.budget)) for each in teams[:ROWS]],
        "more_teams": max(len(teams) - ROWS, 0),
    }


def question_in(query: Mapping[str, str]) -> Question | None:
    """It never has an intent, so asking changes nothing. Raises InvalidInput."""
    needs = {name: text for name in SHOWN if (text := query.get(name, "").strip())}
    if not needs:
        if "replicas" in query:
            raise InvalidInput("say how much CPU, memory or GPU each replica needs")
        return None
    replicas = query.get("replicas", "").strip() or "1"
    if not replicas.isdecimal() or len(replicas) > 9:
        raise InvalidInput(f"{quoted(replicas)} is not a whole number", "replicas")
    with at("selector"):
        labels, requirements = Selector.parse(query.get("selector", ""))
    return Question(
        needs=Resources.parse(needs),
        replicas=int(replicas),
        team=query.get("team", "").strip(),
        selector=labels,
        selector_requirements=requirements,
        explain=True,
    )


def _searchable(member: Member) -> str:
    labels = (f"{key}={value}" for key, value in member.summary.labels.items())
    return " ".join((member.summary.name, member.health, *labels)).casefold()


def _row(member: Member) -> dict[str, Any]:
    summary = member.summary
    bars = {bar.name: bar for bar in _bars(summary.used, summary.capacity, SHOWN)}
    return {"member": member, "bars": bars, "largest": _largest_free(summary), "pending": summary.pending.get(PODS, 0)}


def _bars(part: Resources, whole: Resources, names: Iterable[str]) -> list[Bar]:
    def bar(name: str) -> Bar:
        used, most = part.get(name, 0), whole[name]
        percent = 100 * used // most if most else 100 * bool(used)
        return Bar(name, percent, f"{Resources.describe(name, used)} of {Resources.describe(name, most)}")

    return [bar(name) for name in names if name in whole]


def _largest_free(summary: Summary) -> str:
    def size(shape: Shape) -> float:
        return sum(highest_share(shape.room.free, summary.capacity, [name]) for name in SHOWN)

    if not summary.free_shapes:
        return "not told"
    shape = max((each for each in summary.free_shapes if each.count), key=size, default=None)
    free = Resources.total([{name: shape.room.free_of(name) for name in SHOWN}]) if shape else None
    return f"{free} {shape.gpu_model if GPU in free else ''}".strip() if shape and free else "none"
