"""A Constellation's waiting work and its teams' shares, as clients read them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orbit_api.model.reasons import Reason
from orbit_api.rules.resources import Resources


@dataclass(frozen=True, slots=True, kw_only=True)
class QueuedWork:
    """A gang, or capsules of one Module that are adjacent in the queue.

    `position` and `estimated_start` are for the first capsule. `requests` is the total for all the capsules.
    """

    position: int
    team: str
    user: str
    mission: str
    module: str
    capsules: int
    requests: Resources
    priority: int
    time_limit_s: float
    waited: timedelta
    reason: str
    estimated_start: datetime | None = None
    reserved: bool = False
    reason_code: Reason = Reason.UNSPECIFIED


@dataclass(frozen=True, slots=True, kw_only=True)
class TeamShare:
    """A team's fair share and usage. `constellation.proto` explains each field."""

    team: str
    weight: float
    share: float
    running_share: float
    use_share: float
    used_s: float
    running: Resources
    waiting: Resources
