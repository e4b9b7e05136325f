"""Which of a file's other objects go to a cluster with each of its Missions."""

from collections.abc import Iterator, Sequence

from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.policy import PriorityClass
from orbit_api.model.proposals import Kind, Ref, Spec
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget


def companions_of(
    missions: Sequence[Mission], specs: Sequence[Spec]
) -> tuple[dict[MissionKey, list[Spec]], list[Spec]]:
    """Returns the objects that go with each Mission, and the objects that go with no Mission.

    A Secret or ConfigMap that no Mission names goes with its team's first Mission.
    """
    others: dict[Ref, Spec] = {Ref.to(each): each for each in specs if not isinstance(each, Mission | PriorityClass)}
    budgets = [each for each in others.values() if isinstance(each, DisruptionBudget)]
    found = {
        each.key: [others[ref] for ref in dict.fromkeys(_named_by(each)) if ref in others] if others else []
        for each in missions
    }
    for mission in missions if budgets else ():
        own = (each for each in budgets if each.team == mission.team)
        found[mission.key] += (each for each in own if any(each.covers(mission.name, m) for m in mission.modules))
    firsts, unsent = {each.team: each.key for each in reversed(missions)}, []
    taken = {Ref.to(each) for companions in found.values() for each in companions}
    for spec in (each for ref, each in others.items() if ref not in taken):
        if isinstance(spec, Autoscaler) and spec.mission_key in found:
            found[spec.mission_key].append(spec)
        elif isinstance(spec, Secret | ConfigMap) and spec.team in firsts:
            found[firsts[spec.team]].append(spec)
        else:
            unsent.append(spec)
    return found, unsent


def _named_by(mission: Mission) -> Iterator[Ref]:
    for payload in (each for module in mission.modules for each in module.all_payloads):
        for each in (*payload.env_from, *payload.mounts):
            yield Ref(Kind.SECRET if each.secret else Kind.CONFIG_MAP, each.secret or each.config_map, mission.team)
