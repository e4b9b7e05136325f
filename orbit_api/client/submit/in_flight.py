"""One Mission on its way to a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orbit_api.client.submit.route import Route
from orbit_api.client.submit.state.store import Endpoint, SentRequest
from orbit_api.client.submit.terms import SubmitFailure, Submitted
from orbit_api.model.hints import Answer
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Effect
from orbit_api.model.reports import WorkInterface
from orbit_api.model.scaling import Autoscaler, at_least_replicas

if TYPE_CHECKING:
    from orbit_api.client.kubernetes.formats.object_sets import ObjectSet


def is_kubernetes(endpoint: Endpoint) -> bool:
    return bool((external := endpoint.external) and external.kind is WorkInterface.KUBERNETES)


@dataclass(eq=False)
class Submission:
    """At the end it has either an `effect` or a `failure`.

    One that `leads` a set of objects stands for all of them, and a Kubernetes cluster is sent those in its place.
    The set's other Missions are parted from it if it does not go there.
    """

    mission: Mission
    autoscalers: Sequence[Autoscaler]
    leads: "ObjectSet | None" = None
    needs_kubernetes: bool = False
    is_parted: bool = False
    answer: Answer | None = None
    route: Route | None = None
    sent: SentRequest | None = None
    resumed: bool = False  # Its request is an earlier run's, whose Mission may have differed.
    hinted: bool = False
    queued: bool = False
    effect: Effect | None = None
    failure: SubmitFailure | None = None
    reason: str = ""
    done: bool = False

    @property
    def key(self) -> MissionKey:
        return self.mission.key

    @property
    def sized(self) -> Sequence[Mission]:
        """What a hint must find room for."""
        return self.leads.missions if self.leads else [at_least_replicas(self.mission, self.autoscalers)]

    def why_not(self, endpoint: Endpoint) -> str:
        if is_kubernetes(endpoint):
            return "a file's objects go there together, and some of this one's are elsewhere" * self.is_parted
        return "only Kubernetes runs all of this file" * self.needs_kubernetes

    def fail(self, failure: SubmitFailure, reason: str) -> None:
        self.effect, self.failure, self.reason, self.done = None, failure, reason, True

    def result(self) -> Submitted:
        name, address = self.sent.endpoint if self.sent else ("", "")
        return Submitted(
            mission=self.mission,
            constellation=name,
            address=address,
            effect=self.effect,
            failure=self.failure,
            reason=self.reason,
            hinted=self.hinted and not self.failure,
            queued=self.queued,
            refusals=tuple(self.route.refusals) if self.route else (),
        )
