"""Changes that start a rollout without a new definition: going back to an earlier version, and restarting."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from constellation.core.changes.lookup import existing_mission
from constellation.core.changes.missions import change_mission
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import Author, StoredMission
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.services import RESTARTED_AT
from orbit_api.primitives.frozen import Labels


@dataclass(frozen=True, slots=True)
class Undo:
    """Rolls back to version `number`, or to the previous version if 0. Replica counts and rollout settings stay."""

    key: MissionKey
    number: int
    author: Author

    def decide(self, state: State, index: int) -> Decision:
        before = _service(state, self.key)
        if self.number == before.current_version.number:
            return UNCHANGED
        found = [each for each in before.past_versions if self.number in (0, each.number)]
        if not found:
            kept = ", ".join(str(each.number) for each in before.past_versions)
            lacks = f"no version {self.number}; its earlier ones are {kept}" if kept else "no earlier version"
            raise refused(Cause.NOT_FOUND, f"Mission {self.key} has {lacks}")
        now = {each.name: each for each in before.template.modules}
        modules = tuple(each.counted_as(now.get(each.name, each)) for each in found[-1].modules)
        return change_mission(state, index, before, replace(before.mission, modules=modules), index, self.author)


@dataclass(frozen=True, slots=True)
class RestartService:
    key: MissionKey
    author: Author

    def decide(self, state: State, index: int) -> Decision:
        before = _service(state, self.key)
        time = datetime.fromtimestamp(state.now_s, UTC).isoformat(timespec="seconds")
        mark = {RESTARTED_AT: f"{time}, at index {index}"}
        modules = tuple(
            each if each.is_job else replace(each, annotations=Labels(each.annotations | mark))
            for each in before.template.modules
        )
        return change_mission(state, index, before, replace(before.mission, modules=modules), index, self.author)


def _service(state: State, key: MissionKey) -> StoredMission:
    if (admitted := existing_mission(state, key)).template.is_job:
        raise refused(Cause.CONFLICT, f"Mission {key} is a job, which has no rollouts; see `orbit retry`")
    return admitted
