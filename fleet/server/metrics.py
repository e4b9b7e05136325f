"""The plane's figures for /metrics. The plane's limit on Constellations bounds the number of series."""

from collections.abc import Iterator

from fleet.core.plane import Plane
from orbit_api.model.reports import Health, TeamConsumption
from orbit_api.net.metrics import RESOURCES, Gauge, by_resource
from orbit_api.primitives import limits
from orbit_api.rules.resources import Resources, highest_share

Values = dict[tuple[str, ...], float]
_OTHER_TEAMS = "/others"  # No team's name has a slash.


def fleet_gauges(plane: Plane, now_s: float) -> Iterator[Gauge]:
    members = {member.summary.name: member for member in plane.members(now_s)}
    counts: Values = {(health,): sum(each.health is health for each in members.values()) for health in Health}
    yield Gauge("orbit_constellations", "Constellations, by health.", counts, ("health",))
    healthy: Values = {(name,): each.health is Health.HEALTHY for name, each in members.items()}
    yield Gauge("orbit_constellation_healthy", "Whether it gets new work.", healthy, ("constellation",))
    missing: Values = {(name,): name not in members for name in plane.expected}
    yield Gauge(
        "orbit_constellation_missing", "Whether it is expected, and has not reported.", missing, ("constellation",)
    )
    ages: Values = {(name,): each.age.total_seconds() for name, each in members.items()}
    yield Gauge("orbit_constellation_age_seconds", "The time since its last summary.", ages, ("constellation",))
    for part in ("capacity", "used", "pending"):
        values = {
            k: v for name, each in members.items() for k, v in by_resource(getattr(each.summary, part), name).items()
        }
        yield Gauge(
            f"orbit_constellation_{part}", f"Its {part}, as it last said.", values, ("constellation", "resource")
        )
    yield from _team_gauges(
        list(plane.consumption(now_s)), Resources.total(m.summary.capacity for m in members.values())
    )


def _team_gauges(teams: list[TeamConsumption], capacity: Resources) -> Iterator[Gauge]:
    """Anyone can name a team, so only a limited number get their own series: teams with budgets, then the largest."""
    teams.sort(key=lambda each: (not each.budget, -highest_share(each.amount, capacity, RESOURCES)))
    named, others = teams[: limits.TEAMS_IN_METRICS], teams[limits.TEAMS_IN_METRICS :]
    used = {k: v for each in named for k, v in by_resource(each.amount, each.team).items()}
    used |= by_resource(Resources.total(each.amount for each in others), _OTHER_TEAMS) if others else {}
    yield Gauge("orbit_team_used", "The requests of its admitted, unfinished work.", used, ("team", "resource"))
    budgets = {k: v for each in named for k, v in by_resource(each.budget, each.team).items() if k[1] in each.budget}
    yield Gauge("orbit_team_budget", "Its budget, for each resource that has one.", budgets, ("team", "resource"))
    over: Values = {(each.team,): each.over_budget for each in teams if each.budget}
    yield Gauge("orbit_team_over_budget", "Whether a team that has a budget is above it.", over, ("team",))
