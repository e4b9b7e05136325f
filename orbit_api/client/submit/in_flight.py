"""One Mission on its way to a cluster."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from orbit_api.client.connections.values import values_named_by
from orbit_api.client.submit.route import Route
from orbit_api.client.submit.state.store import Endpoint, SentRequest
from orbit_api.client.submit.terms import SubmitFailure, Submitted
from orbit_api.model.hints import Answer
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Effect, Ref, Spec
from orbit_api.model.reports import WorkInterface
from orbit_api.model.scaling import Autoscaler, at_least_replicas
from orbit_api.model.secrets import ConfigMap, Secret, ValuesRef

if TYPE_CHECKING:
    from orbit_api.client.kubernetes.formats.object_sets import ObjectSet


def is_kubernetes(endpoint: Endpoint) -> bool:
    return bool((external := endpoint.external) and external.kind is WorkInterface.KUBERNETES)


def cannot_take(objects: Sequence[tuple[str, str]], cluster: str = "it") -> str:
    """A message that the cluster cannot take the objects, which are (kind, name) pairs."""
    listed = ", ".join(" ".join(each).strip() for each in objects[:5]) + f" and {len(objects) - 5} more" * bool(
        objects[5:]
    )
    return f"{cluster} cannot take {listed} (--skip-unsupported drops {'them' if objects[1:] else 'that'})"


@dataclass(eq=False)
class Submission:
    """The state of one Mission's submission. At the end it has either an `effect` or a `failure`.

    A Submission that `leads` a set of objects represents them all, and Kubernetes is sent those objects instead. If the
    set does not go to Kubernetes, its other Missions are sent separately.

    companions: the Secrets, ConfigMaps, Autoscalers and DisruptionBudgets that go to the same cluster.
    beyond_others: why only Kubernetes can take its file, if that is so.
    bounds: pairs of the ids of the only clusters that it may go to, and the reason.
    further: submissions of the same work to other clusters that have a copy of it.
    """

    mission: Mission
    companions: Sequence[Spec] = ()
    leads: "ObjectSet | None" = None
    spared: Collection[tuple[str, str, str]] = ()
    beyond_others: str = ""
    bounds: list[tuple[Collection[str], str]] = field(default_factory=list)
    further: list["Submission"] = field(default_factory=list)
    diffs: list[str] = field(default_factory=list)
    is_parted: bool = False
    is_generated: bool = False
    answer: Answer | None = None
    route: Route | None = None
    sent: SentRequest | None = None
    resumed: bool = False  # The request is from an earlier run, whose Mission may have differed.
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
        return self.leads.missions if self.leads else [self.sized_alone]

    @property
    def sized_alone(self) -> Mission:
        return at_least_replicas(self.mission, [each for each in self.companions if isinstance(each, Autoscaler)])

    @property
    def values(self) -> list[Secret | ConfigMap]:
        return [each for each in self.companions if isinstance(each, Secret | ConfigMap)]

    def secrets_needed(self, endpoint: Endpoint) -> dict[str, list[ValuesRef]]:
        """The Secrets that the cluster must already have, by team, since they are not sent with the work."""
        if self.leads and is_kubernetes(endpoint):
            return self.leads.secrets_needed
        brought = {each.name for each in self.companions if isinstance(each, Secret)}
        return {self.key.team: [each for each in values_named_by(self.mission) if each.secret not in ("", *brought)]}

    @property
    def must_be_single(self) -> bool:
        """Whether a second copy would do a job twice, or start on an empty volume."""
        if self.leads:
            return self.leads.has_named_job or bool(self.leads.claims and not self.leads.is_generated)
        return self.mission.is_job and not self.is_generated

    def why_not(self, endpoint: Endpoint, *, skips_unsupported: bool) -> str:
        if is_kubernetes(endpoint) and self.is_parted:
            return "a file's objects must stay together, and some of this file's are in another cluster"
        if is_kubernetes(endpoint) and self.leads:
            return ""
        if self.beyond_others and not is_kubernetes(endpoint):
            return self.beyond_others
        lost = [each for each in self.companions if endpoint.external and not self.travels_to(each, endpoint)]
        return cannot_take([(Ref.to(e).kind, e.name) for e in lost]) if lost and not skips_unsupported else ""

    def travels_to(self, companion: Spec, endpoint: Endpoint) -> bool:
        return not endpoint.external or isinstance(companion, Secret | ConfigMap)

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
            diff="\n".join(filter(None, self.diffs)),
        )
