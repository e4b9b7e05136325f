"""What a client and two clusters say to each other when work that waits is moved."""

from dataclasses import dataclass
from enum import StrEnum

from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission


@dataclass(frozen=True, slots=True, kw_only=True)
class Movable:
    """A Mission that has never been placed, or a copy that is arriving. `stays` says why it cannot move now.

    `is_own` says that the user who lists it is the one who sent it.
    """

    admitted: AdmittedMission
    constellation: str
    stays: str = ""
    stays_code: Reason = Reason.UNSPECIFIED
    is_own: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it only runs a command: it reads no Secret or ConfigMap, has no files and is no manifest."""
        modules = self.admitted.mission.modules
        return not any(m.upload or m.downloads or any(each.uses_secrets for each in m.all_payloads) for m in modules)

    @property
    def why_only_kubernetes(self) -> str:
        """Why no other kind of cluster can run it, if none can."""
        return ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Opening:
    """A target as it is now. With an `objection` it would not take the Mission, nor any like it if it `lacks_room`."""

    constellation: str
    ledger_id: str
    index: int
    standbys: tuple[str, ...] = ()
    objection: str = ""
    lacks_room: bool = False
    objection_code: Reason = Reason.UNSPECIFIED


class Taken(StrEnum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class TargetAnswer:
    """Whether the target of a handover has the Mission. A yes or a no never changes."""

    taken: Taken
    reason: str = ""
    reason_code: Reason = Reason.UNSPECIFIED
