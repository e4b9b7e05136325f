"""What a cluster does as one end of a move."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from orbit_api.client.connections.archives import Uploadable
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Opening, TargetAnswer
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import OrbitError


class CopyNeverRan(OrbitError):
    """The copy ended without running its work, and will never run it."""


class Site(Protocol):
    """One end of a move. Calls may be repeated, or arrive long after the client gave up. All may raise OrbitError."""

    @property
    def kind(self) -> WorkInterface | None:
        """The kind of cluster, or None for a Constellation."""

    def identity(self) -> Opening:
        """The cluster's name and id. `standbys` has all of its addresses."""

    def movable(self, team: str = "", mission: str = "") -> Sequence[Movable]:
        """Movable work that has never started, with its open handovers, and copies that are arriving."""

    # Calls to the source of a move.

    def upload(self, mission: Mission, digest: str) -> AbstractContextManager[Uploadable]: ...

    def begin(self, admitted: AdmittedMission, handover: Handover) -> None:
        """Freezes the work. Raises Refused if it has started or changed since it was listed, or is moving."""

    def decide(self, key: MissionKey, handover: Handover) -> str:
        """Lets the handover's `copy` win if the work has never started. Otherwise the work continues here.

        Returns the id of the winning copy. If the id is empty, no held copy of this handover can ever win.
        """

    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> None:
        """After a yes, replaces the work with a note of where it went. After a no, the work continues here."""

    def forget(self, key: MissionKey) -> None:
        """Deletes the note of where the Mission went."""

    # Calls to the target of a move.

    def offer(self, work: Movable) -> Opening:
        """Asks whether the cluster would take the work. Changes nothing."""

    def stage(self, mission: Mission, upload: Uploadable, request_id: str) -> None:
        """Stores an upload for the copy that is to come."""

    def take_over(self, work: Movable, *, withdraw: bool) -> TargetAnswer:
        """Between two Constellations: admits and places the work, or commits a refusal."""

    def receive(self, work: Movable, arrival: Handover) -> str:
        """Makes a copy that cannot start, and returns its id."""

    def release(self, key: MissionKey, request_id: str, copy: str) -> bool:
        """Lets a copy start. Returns False if there is no trace of it, and raises CopyNeverRan if it can never run."""

    def discard(self, key: MissionKey, request_id: str) -> None:
        """Deletes the handover's copy and staged files, unless the copy has been released."""
