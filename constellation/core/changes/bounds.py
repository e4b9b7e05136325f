"""Size limits for a ledger and for a capsule. Only growth is refused."""

from collections.abc import Collection, Iterable

from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from orbit_api.model.mission import Module
from orbit_api.model.proposals import Cause, refused
from orbit_api.primitives import limits


def check_room(held: int, added: int, most: int, what: str) -> None:
    if added > 0 and held + added > most:
        raise refused(Cause.LEDGER_FULL, f"a Constellation may have {most:,} {what} at most")


def check_kinds(module: Module) -> None:
    """Refuses a Module with too many kinds of resource. One kind is kept for the capsule's pod slot."""
    if (kinds := len(module.envelope.requests.keys() | module.envelope.limits.keys())) >= limits.RESOURCE_KINDS:
        raise refused(
            Cause.CONFLICT,
            f"Module {module.name} names {kinds} kinds of resource, counting its Payloads and any defaults; "
            f"the limit is {limits.RESOURCE_KINDS - 1}",
        )


def check_team(teams: Collection[str], team: str) -> None:
    check_room(len(teams), team not in teams, limits.TEAMS, "teams")


def check_new_mission(state: State, team: str, capsules: Iterable[StoredCapsule]) -> None:
    if team not in state.charged:
        check_team(state.charged, team)
    if len(state.missions) >= limits.MISSIONS or state.capsule_count + limits.CAPSULES_PER_MISSION > limits.CAPSULES:
        check_room(len(state.missions), 1, limits.MISSIONS, "Missions")
        check_room(state.capsule_count, sum(each.count for each in capsules), limits.CAPSULES, "capsules")
