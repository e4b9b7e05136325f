"""The messages between a client and two clusters when waiting work is moved."""

from dataclasses import dataclass
from enum import StrEnum

from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission


@dataclass(frozen=True, slots=True, kw_only=True)
class Movable:
    """A Mission that has never been placed, or a copy that is arriving. `stays` says why it cannot move now.

    `is_own` is true if the user who lists the Mission also submitted it.
    """

    admitted: AdmittedMission
    constellation: str
    stays: str = ""
    stays_code: Reason = Reason.UNSPECIFIED
    is_own: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether the Mission only runs a command: it uses no Secret, ConfigMap or files, and is not a manifest."""
        modules = self.admitted.mission.modules
        return not any(m.upload or m.downloads or any(each.uses_secrets for each in m.all_payloads) for m in modules)

    @property
    def why_only_kubernetes(self) -> str:
        """Why only Kubernetes can run the Mission. Empty if other kinds of cluster can too."""
        return ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Opening:
    """The current state of a move's target.

    `objection` says why the target would not take the Mission. With `lacks_room`, it would refuse similar Missions too.
    """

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
