"""The plane's figures for /metrics. Constellations are bounded by the plane's limit, and teams by the budgets file."""

from collections.abc import Iterator

from fleet.core.plane import Plane
from orbit_api.model.reports import Health
from orbit_api.transport.metrics import Gauge, by_resource

Values = dict[tuple[str, ...], float]


def fleet_gauges(plane: Plane, now_s: float) -> Iterator[Gauge]:
    members = {member.summary.name: member for member in plane.members(now_s)}
    counts: Values = {(health,): sum(each.health is health for each in members.values()) for health in Health}
    yield Gauge("orbit_constellations", "Constellations, by health.", counts, ("health",))
    healthy: Values = {(name,): each.health is Health.HEALTHY for name, each in members.items()}
    yield Gauge("orbit_constellation_healthy", "Whether it gets new work.", healthy, ("constellation",))
    ages: Values = {(name,): each.age.total_seconds() for name, each in members.items()}
    yield Gauge("orbit_constellation_age_seconds", "The time since its last summary.", ages, ("constellation",))
    for part in ("capacity", "used", "pending"):
        values = {
            k: v for name, each in members.items() for k, v in by_resource(getattr(each.summary, part), name).items()
        }
        yield Gauge(
            f"orbit_constellation_{part}", f"Its {part}, as it last said.", values, ("constellation", "resource")
        )
    over: Values = {(each.team,): each.over_budget for each in plane.consumption(now_s) if each.team in plane.budgets}
    yield Gauge("orbit_team_over_budget", "Whether a team that has a budget is above it.", over, ("team",))
