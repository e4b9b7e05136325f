"""Finds the Mission that a change is for."""

from constellation.core.ledger.records import StoredMission
from constellation.core.ledger.state import State
from orbit_api.model.advice import command_for
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, refused


def current_mission(state: State, key: MissionKey, if_version: int | None) -> StoredMission | None:
    """Returns the Mission, or None if the name is free. Refuses a moved Mission or the wrong version."""
    if (current := state.missions.get(key)) is None and (note := state.moved.get(key)):
        where = f"{note.constellation} ({', '.join(note.addresses[:1])})"
        raise refused(
            Cause.CONFLICT, f"Mission {key} has moved to {where}; {command_for('delete mission', key)} frees its name"
        )
    version = current.version if current else 0
    if if_version is not None and if_version != version:
        found = f"is at version {version}" if current else "does not exist"
        raise refused(Cause.CONFLICT, f"Mission {key} {found}; version {if_version} was expected")
    return current


def existing_mission(state: State, key: MissionKey, if_version: int | None = None) -> StoredMission:
    if current := current_mission(state, key, if_version):
        return current
    raise refused(Cause.NOT_FOUND, f"there is no Mission {key.name} in team {key.team}")


def check_not_moving(admitted: StoredMission) -> None:
    """Refuses to change a moving Mission: the target may have started it already, and would miss the change."""
    if handover := admitted.handover:
        cause = f"Mission {admitted.key} is {handover}; {command_for('settle', admitted.key)} ends that first"
        raise refused(Cause.CONFLICT, cause)
