"""What the pages show, as plain values."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fleet.core.plane import Plane
from orbit_api.model.hints import Question
from orbit_api.model.reports import Health, Member, NodeClass, Shape, Summary, TeamConsumption
from orbit_api.net.pages.parts import SHOWN, Paging, Query, Search, bars
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.rules.constraints import parse_toleration
from orbit_api.rules.resources import GPU, PODS, Resources, highest_share
from orbit_api.rules.selectors import Selector

ROWS = 100
_WORST_FIRST = (Health.UNREACHABLE, Health.DEGRADED, Health.HEALTHY)


def fleet_view(plane: Plane, query: Query, now_s: float) -> dict[str, Any]:
    """The fleet page's values. Clusters and teams with problems come first, so they are on the first page."""
    members, search_error = list(plane.members(now_s)), ""
    try:
        search = Search(query.get("find", ""))
        found = [each for each in members if search.finds(each.summary.labels, each.summary.name, each.health)]
    except InvalidInput as error:
        found, search_error = [], str(error)
    found.sort(key=lambda each: _WORST_FIRST.index(each.health))
    teams = sorted(
        plane.consumption(now_s), key=lambda each: (not each.over_budget, -_fullness(each), not _silent(each))
    )
    paging, team_paging = Paging.of(query, "page", len(found), ROWS), Paging.of(query, "teams", len(teams), ROWS)
    return {
        "counts": Counter(each.health for each in members),
        "warming_up": plane.warming_up(now_s),
        "listening_s": now_s - plane.started_s,
        "expects": bool(plane.expected),
        "missing": plane.missing,
        "is_unknown_team": bool(team := query.get("team")) and all(each.team != team for each in teams),
        "search_error": search_error,
        "rows": list(map(_row, found[paging.rows])),
        "paging": paging,
        "overruns": [each.team for each in teams if each.over_budget],
        "stale_teams": sum(map(bool, map(_silent, teams))),
        "teams": [
            (each, bars(each.amount, each.budget, each.budget), _silent(each)) for each in teams[team_paging.rows]
        ],
        "team_paging": team_paging,
    }


def constellation_view(plane: Plane, name: str, now_s: float) -> dict[str, Any]:
    if (member := plane.member(name, now_s)) is None:
        return {"name": name, "member": None}
    summary = member.summary
    return _row(member) | {
        "name": name,
        "kinds": _shape_rows(summary, summary.empty_shapes),
        "free": _shape_rows(summary, summary.free_shapes),
        "taints": sorted({taint for each in summary.node_classes for taint in each.taints}),
        "backlog": Resources.total([{name: n for name, n in summary.pending.items() if name != PODS}]),
    }


def question_in(query: Query) -> Question | None:
    """The form's question, if any. It never has an intent, so asking changes nothing. Raises InvalidInput."""
    query.check()
    needs = {name: query[name] for name in SHOWN if name in query}
    if not needs:
        if query.keys() & {"ask", "replicas", "team", "selector", "tolerate"}:
            raise InvalidInput("say how much CPU, memory or GPU each replica needs")
        return None
    replicas = query.get("replicas", "1")
    if not replicas.isdecimal() or len(replicas) > 9:
        raise InvalidInput(f"{quoted(replicas)} is not a whole number", "replicas")
    with at("selector"):
        labels, requirements = Selector.parse(query.get("selector", ""))
    with at("tolerate"):
        tolerations = tuple(map(parse_toleration, query.get("tolerate", "").replace(",", " ").split()))
    return Question(
        tolerations=tolerations,
        needs=Resources.parse(needs),
        replicas=int(replicas),
        team=query.get("team", ""),
        selector=labels,
        selector_requirements=requirements,
        explain=True,
    )


def _fullness(team: TeamConsumption) -> float:
    """The largest share that a team uses of any part of its budget. Any use of a zero budget is infinite."""
    used = {name: team.amount.get(name, 0) for name in team.budget}
    return max((n / team.budget[name] if team.budget[name] else math.inf for name, n in used.items() if n), default=0)


def _silent(team: TeamConsumption) -> list[str]:
    return [each.constellation for each in team.constellations if each.stale]


def _row(member: Member) -> dict[str, Any]:
    summary = member.summary
    return {
        "member": member,
        "bars": bars(summary.used, summary.capacity),
        "largest": _largest_free(summary),
        "pending": summary.pending.get(PODS, 0),
    }


def _shape_rows(summary: Summary, shapes: Sequence[Shape]) -> list[tuple[Shape, Resources, NodeClass]]:
    return [
        (each, _room_of(each), NodeClass() if each.node_class is None else summary.node_classes[each.node_class])
        for each in sorted(shapes, key=lambda each: -_size(each, summary))
        if each.count
    ]


def _room_of(shape: Shape) -> Resources:
    return Resources.total([{name: shape.room.free_of(name) for name in SHOWN}])


def _size(shape: Shape, summary: Summary) -> float:
    return sum(highest_share(shape.room.free, summary.capacity, [name]) for name in SHOWN)


def _largest_free(summary: Summary) -> str:
    if not summary.free_shapes:
        return "not reported"
    shape = max(
        (each for each in summary.free_shapes if each.count), key=lambda each: _size(each, summary), default=None
    )
    free = _room_of(shape) if shape else None
    return f"{free} {shape.gpu_model if GPU in free else ''}".strip() if shape and free else "none"
