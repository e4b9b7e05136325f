"""The options of a submission, and its result for each Mission."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from orbit_api.client.connections.addresses import External
from orbit_api.client.files.upload import Upload
from orbit_api.client.submit.dialer import Dialer
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Effect, Refusal
from orbit_api.model.reasons import Reason
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Requirement


@dataclass(frozen=True, kw_only=True)
class SubmitTerms:
    """The flags of `orbit submit`.

    planes: the fleet planes to ask for a hint.
    constellations: the user's own list of clusters, to look in, and to try when there is no usable hint. Beside
        HOST:PORT it may have kubernetes:///CONTEXT and slurm:///NAME.
    selector: labels that the Constellation must have.
    selector_requirements, prefer: as in a Question.
    now: refuse work that fits nowhere now, and do not queue it.
    forget: forget where these Missions went before, and look for no copy. They may then run twice.
    if_version, user: as in a Proposal.
    timeout_s: how long a Constellation may take over each of three tries.
    state_dir: where the client remembers what went where. The default is the command line's.
    certs: a folder of certificates, for TLS.
    only_named: use no Constellation but `constellations`. The planes still say whether the team is over its budget.
    movable: until it is first placed, each Mission may be moved to another cluster that matches the selector.
    strict: refuse a Mission if a cluster that may have it already cannot be searched.
    kubeconfig: the file that has the user's contexts. By default, as for kubectl.
    slurm_hosts: for each Slurm cluster's name, its login node as ssh takes it. Others are tried on this machine.
    uploads: the folders that Modules name. Each is sent to a cluster before a Mission that needs it.
    awaits_image_agent: queue work with an image even where no agent runs images yet.
    is_own_list: the user chose `constellations`, so work that must not run twice is refused while any is silent.
    dry_run: change nothing, and give each result a `diff`.
    skip_unsupported: send work to a cluster that cannot take all that came with it, and drop the rest.
    adopt, prune, delete_volumes: in Kubernetes, take over others' objects; delete those that have left the file; and
        among those, volume claims too.
    files_store, default_image, files_image: for Kubernetes, the s3://BUCKET/PREFIX that files go through, the image for
        work that has none, and the image that copies files.
    copies, spread_by: in how many matching clusters the services are to be, or "all", and a label that must differ.
    wait_ready: change one cluster at a time, wait up to `ready_timeout_s` for its rollouts, and stop if one fails.
    """

    planes: Sequence[str] = ()
    constellations: Sequence[str] = ()
    selector: Labels = Labels()
    now: bool = False
    ignore_budget: bool = False
    forget: bool = False
    if_version: int | None = None
    timeout_s: float = 5.0
    state_dir: Path | None = None
    certs: Path | None = None
    user: str = ""
    selector_requirements: tuple[Requirement, ...] = ()
    prefer: tuple[Requirement, ...] = ()
    uploads: Sequence[Upload] = ()
    only_named: bool = False
    movable: bool = False
    strict: bool = False
    kubeconfig: Path | None = None
    slurm_hosts: Labels = Labels()
    awaits_image_agent: bool = True
    is_own_list: bool = True
    dry_run: bool = False
    skip_unsupported: bool = False
    adopt: bool = False
    prune: bool = False
    delete_volumes: bool = False
    files_store: str = ""
    default_image: str = ""
    files_image: str = ""
    copies: int | Literal["all"] = 0
    spread_by: str = ""
    wait_ready: bool = False
    ready_timeout_s: float = math.inf

    @property
    def own_list(self) -> Sequence[str]:
        return self.constellations if self.is_own_list else ()

    @property
    def dialer(self) -> Dialer:
        listed = filter(None, map(External.parse, self.constellations))
        contexts = [each.name for each in listed if each.kind is WorkInterface.KUBERNETES and not each.id]
        choices = self.files_store, self.default_image, self.files_image
        return Dialer(self.certs, self.kubeconfig, contexts, self.slurm_hosts, self.state_dir, *choices)


class SubmitFailure(StrEnum):
    ERROR = "error"
    NO_ROOM = "no_room"
    OVER_BUDGET = "over_budget"
    NO_PLANE = "no_plane"  # No plane answered, and no Constellation is known either.
    TIMED_OUT = "timed_out"  # The Mission was changed, and its rollout continues.
    OUTCOME_UNKNOWN = "outcome_unknown"  # Submitting again goes to the same cluster, and settles the outcome.


@dataclass(frozen=True, kw_only=True)
class Submitted:
    """The result for one Mission in one cluster: an `effect`, or else a `failure` and its `reason`.

    `constellation` and `address` say where the Mission is, or may be. `refusals` come from the clusters that were
    tried.
    """

    mission: Mission
    constellation: str = ""
    address: str = ""
    effect: Effect | None = None
    failure: SubmitFailure | None = None
    reason: str = ""
    hinted: bool = False
    queued: bool = False
    refusals: tuple[Refusal, ...] = ()
    diff: str = ""

    @property
    def reason_code(self) -> Reason:
        """The code for a failure: over budget, unreachable, or else the code of the last refusal."""
        if self.failure is SubmitFailure.OVER_BUDGET:
            return Reason.OVER_BUDGET
        if self.failure in (SubmitFailure.NO_PLANE, SubmitFailure.OUTCOME_UNKNOWN):
            return Reason.UNREACHABLE
        return self.refusals[-1].why.code if self.failure and self.refusals else Reason.UNSPECIFIED
