"""What Kubernetes and Slurm have in common as the ends of a move."""

import base64
import time
from abc import ABC, abstractmethod
from dataclasses import replace

from google.protobuf.message import DecodeError

from orbit_api import wire
from orbit_api.client.connections.external import ExternalClient
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Movable, Opening, TargetAnswer
from orbit_api.model.proposals import Refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Handover, MovedMission
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import InvalidInput
from orbit_api.v1 import objects_pb2

NOTES_KEPT_DAYS = 7
# A hint cannot know every reason why work waits in these clusters. Without a pause, such work would keep moving.
REST_AFTER_MOVE_S = 60.0


class ExternalSite(ABC):
    """A Site in Kubernetes or Slurm. See Site for what each method does."""

    def __init__(self, client: ExternalClient) -> None:
        self._where = client

    @property
    def kind(self) -> WorkInterface:
        return self._where.where.kind

    @abstractmethod
    def site_id(self) -> str:
        """This Site's id. Two clients that cannot see each other's handovers get different ids."""

    @abstractmethod
    def check_could_take(self, work: Movable) -> None:
        """Raises Refused if the cluster could not take the work."""

    def identity(self) -> Opening:
        where = self._where.where._replace(id=self._where.cluster_id())
        name = where.name.rpartition("/")[2].strip()[-200:] or where.kind  # A context's name may be an ARN.
        return Opening(constellation=name, ledger_id=self.site_id(), index=0, standbys=(where.address,))

    def offer(self, work: Movable) -> Opening:
        try:
            self.check_could_take(work)
        except Refused as error:
            return replace(self.identity(), objection=str(error), objection_code=error.refusal.why.code)
        return self.identity()

    def take_over(self, work: Movable, *, withdraw: bool) -> TargetAnswer:
        self._where.cannot("commit an answer to a handover")


def why_rests(admitted: AdmittedMission) -> Why:
    is_fresh = admitted.moved_from and time.time() - admitted.submitted_s < REST_AFTER_MOVE_S
    return Why(Reason.MOVING, f"it has just moved here from {admitted.moved_from}") if is_fresh else Why()


def with_move(admitted: AdmittedMission, handover: Handover | None, arrived: Handover | None) -> AdmittedMission:
    """Adds move details to a Mission. `handover` is the open handover, and `arrived` the one that brought it here."""
    came = handover if handover and handover.is_arrival else arrived
    return replace(
        admitted,
        handover=handover,
        moved_from=came.constellation if came else "",
        handover_id=came.request_id if came else "",
        queued_s=came.queued_s if came else admitted.submitted_s,
    )


def note_of(key: MissionKey, handover: Handover) -> MovedMission:
    return MovedMission(
        team=key.team, name=key.name, constellation=handover.constellation, addresses=handover.addresses
    )


def handover_text(handover: Handover) -> str:
    return base64.urlsafe_b64encode(wire.encode(handover, objects_pb2.Handover).SerializeToString()).decode()


def handover_in(text: str) -> Handover | None:
    try:
        return wire.decode(Handover, objects_pb2.Handover.FromString(base64.urlsafe_b64decode(text))) if text else None
    except (DecodeError, InvalidInput, ValueError):
        return None
