"""How much one ledger may hold. Only growth is refused."""

from collections.abc import Collection

from constellation.core.ledger.change import refused
from orbit_api import limits
from orbit_api.model.proposals import Cause


def check_room(held: int, added: int, most: int, what: str) -> None:
    if added > 0 and held + added > most:
        raise refused(Cause.LEDGER_FULL, f"a Constellation may have {most:,} {what} at most")


def check_team(teams: Collection[str], team: str) -> None:
    check_room(len(teams), team not in teams, limits.TEAMS, "teams")
