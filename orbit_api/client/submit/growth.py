"""Computes how much a change adds to each team's consumption, so that the plane can check budgets."""

from collections.abc import Iterable, Mapping

from orbit_api.model.hints import Need
from orbit_api.model.mission import Mission
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources, add_to


def growth(before: Iterable[Mission], after: Iterable[Mission]) -> tuple[Need, ...]:
    """A Need for each team whose work grows in any resource. The growth is divided evenly among its replicas."""
    requests: dict[str, dict[str, int]] = {}
    limits: dict[str, dict[str, int]] = {}
    for missions, sign in ((after, 1), (before, -1)):
        for mission in missions:
            add_to(requests.setdefault(mission.team, {}), mission.total, sign)
            for module in mission.modules:
                add_to(limits.setdefault(mission.team, {}), module.envelope.limits, sign * module.least_replicas)
    grown = (team for team in requests if any(n > 0 for n in (*requests[team].values(), *limits[team].values())))
    return tuple(_need(team, requests[team], limits[team]) for team in grown)


def _need(team: str, requests: Mapping[str, int], limits: Mapping[str, int]) -> Need:
    replicas = max(requests.get(PODS, 0), 1)
    needs, most = ({name: -(-n // replicas) for name, n in each.items() if n > 0} for each in (requests, limits))
    if needs.get(GPU, 0) > DEVICE_MILLI:
        needs[GPU] += -needs[GPU] % DEVICE_MILLI
    return Need(needs=Resources(dict.fromkeys(most, 0) | needs), limits=Resources(most), replicas=replicas, team=team)
