"""Submits Missions to a fleet, as `orbit submit` does."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from orbit_api.client.connections.addresses import parse_any_address
from orbit_api.client.connections.constellation import check_sendable
from orbit_api.client.files.bundle import Bundle
from orbit_api.client.submit.companions import companions_of
from orbit_api.client.submit.dialer import Dialer, Tell
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.in_flight import Submission, cannot_take, is_kubernetes
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.send_once import Sender
from orbit_api.client.submit.several_clusters import SeveralClusters
from orbit_api.client.submit.state.store import ClientState, ClientStateError, Endpoint
from orbit_api.client.submit.terms import SubmitFailure, Submitted, SubmitTerms
from orbit_api.client.submit.whole_files import WholeFiles
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.policy import PriorityClass
from orbit_api.model.proposals import Ref, Spec
from orbit_api.primitives.address import parse_address
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.selectors import Selector

if TYPE_CHECKING:
    from orbit_api.client.kubernetes.formats.object_sets import ObjectSet

_BATCH = 100


def submit(specs: Iterable[Spec], terms: SubmitTerms, tell: Tell = lambda _: None) -> list[Submitted]:
    """Sends each Mission among `specs` to one cluster, and returns the results.

    A Mission that was submitted before, from anywhere, goes to the same place, and has a result for each copy. Its
    Autoscalers, DisruptionBudgets and PriorityClass go with it, as do Secrets and ConfigMaps. Other objects raise
    InvalidInput, unless the terms skip them.

    Submission stops early at a team that is over budget, or at an unknown outcome. `tell` receives each warning.
    """
    return [each for batch in submit_in_batches(specs, terms, tell) for each in batch]


def submit_in_batches(
    specs: Iterable[Spec], terms: SubmitTerms, tell: Tell, files: Bundle | None = None, team: str = ""
) -> Iterator[list[Submitted]]:
    """Like `submit`, but yields each batch of results as it finishes.

    `files` are the files that `specs` were read from. A Kubernetes cluster is sent their manifests, with `team` in
    place of `default`.
    """
    specs, files = list(specs), Bundle() if files is None else files
    if not (terms.copies or terms.spread_by or terms.wait_ready):
        return _submit(specs, files, team, terms, tell, terms.dialer)
    has_job = any(isinstance(each, Mission) and each.is_job for each in specs)
    has_job = has_job or any(each.has_named_job for each in (_sets_in(files, team) if files.manifests else ()))
    several = SeveralClusters(
        terms, partial(_submit, specs, files, team), partial(_sending, terms, terms.dialer, tell), tell
    )
    return several.run(has_job=has_job)


@contextmanager
def _sending(
    terms: SubmitTerms, dialer: Dialer, tell: Tell, *, is_copy: bool = False
) -> Iterator[tuple[Sender, Connections, HintSource]]:
    """Opens a Sender. The client's saved state keeps a Mission to one cluster, so a copy starts with blank state."""
    planes, named = list(map(parse_address, terms.planes)), list(map(parse_any_address, terms.constellations))
    with (
        closing(ClientState(terms.state_dir, planes, dry_run=terms.dry_run, is_blank=is_copy)) as state,
        closing(HintSource(planes, dialer, tell)) as hints,
        closing(Connections(dialer, terms.timeout_s, terms.uploads, hints.roster)) as connections,
    ):
        yield Sender(replace(terms, constellations=named), state, hints, connections, tell), connections, hints


def _submit(
    specs: Sequence[Spec],
    files: Bundle,
    team: str,
    terms: SubmitTerms,
    tell: Tell,
    dialer: Dialer,
    *,
    is_copy: bool = False,
) -> Iterator[list[Submitted]]:
    missions = [_on_terms(each, terms) for each in _missions_in(specs)]
    companions, unsent = companions_of(missions, specs)
    waiting = [Submission(e, companions[e.key], is_generated=e.name in files.generated_names) for e in missions]
    dropped = [*files.unknown, *((Ref.to(each).kind, each.name) for each in unsent)]
    with _sending(terms, dialer, tell, is_copy=is_copy) as (sender, connections, _):
        sets = _sets_in(files, team) if files.manifests and sender.knows_kubernetes and not terms.uploads else []
        in_sets = {each for objects in sets for each in (*objects.files.read, *objects.files.unknown)}
        if (homeless := [each for each in dropped if each not in in_sets]) and waiting and not terms.skip_unsupported:
            others = (
                "use `orbit apply` for it" if not files.unknown else "no Kubernetes cluster is known to take all of it"
            )
            raise InvalidInput(f"nothing was sent: {cannot_take(homeless, 'a Constellation')}; {others}")
        whole_files = WholeFiles(sender, connections, waiting, () if terms.skip_unsupported else dropped, sets)
        for batch in chain(map(whole_files.send, sets), _the_rest(sender, waiting)):
            if unsent and any(each.effect and not is_kubernetes(Endpoint("", each.address)) for each in batch):
                tell(f"warning: left out, as they need `orbit apply`: {', '.join(str(Ref.to(e)) for e in unsent[:5])}")
                unsent = []
            yield batch
            if any(each.failure in (SubmitFailure.OVER_BUDGET, SubmitFailure.OUTCOME_UNKNOWN) for each in batch):
                return


def submit_new(mission: Mission, terms: SubmitTerms, tell: Tell) -> Submitted:
    """Submits a Mission whose name must be free. It is never resubmitted, so the client forgets it once admitted."""
    (result,) = submit([mission], replace(terms, forget=True, if_version=0), tell)
    if not result.failure:
        with suppress(ClientStateError), closing(ClientState(terms.state_dir, terms.planes)) as state:
            state.forget(mission.key, Endpoint(result.constellation, result.address))
    return result


def _sets_in(files: Bundle, team: str) -> list["ObjectSet"]:
    from orbit_api.client.kubernetes.formats.object_sets import object_sets  # Only manifests pay for this import.

    return object_sets(files.manifests, team)


def _the_rest(sender: Sender, submissions: Sequence[Submission]) -> Iterator[list[Submitted]]:
    yield from map(sender.run, _batches([each for each in submissions if not each.done]))


def _batches(submissions: Sequence[Submission]) -> Iterator[list[Submission]]:
    """Splits submissions into batches. A Mission goes in a later batch than its dependencies, so it can follow them."""
    batch: dict[MissionKey, Submission] = {}
    for each in submissions:
        depends = any((each.key.team, name) in batch for name in each.mission.dependencies)
        if depends or len(batch) == _BATCH or each.key in batch:
            yield list(batch.values())
            batch = {}
        batch[each.key] = each
    if batch:
        yield list(batch.values())


def _missions_in(specs: Sequence[Spec]) -> list[Mission]:
    """The Missions in `specs`, with any PriorityClass there resolved to a number, since the cluster may lack it."""
    classes = {spec.name: spec for spec in specs if isinstance(spec, PriorityClass)}
    default = next((each for each in classes.values() if each.global_default), None)
    missions = [spec for spec in specs if isinstance(spec, Mission)]
    for position, mission in enumerate(missions):
        check_sendable(mission)
        found = classes.get(mission.priority_class) if mission.priority_class else default
        if found and mission.priority is None:
            preempts = found.preempts if mission.preempts is None else mission.preempts
            missions[position] = replace(mission, priority=found.value, preempts=preempts)
    return missions


def _on_terms(mission: Mission, terms: SubmitTerms) -> Mission:
    """Stores the selector in a movable Mission, so that it applies whoever moves the Mission."""
    if not (terms.movable or mission.movable) or mission.dependencies or mission.schedule:
        return mission
    wanted = (*mission.movable_to, *Selector(terms.selector, terms.selector_requirements).all_requirements)
    return replace(mission, movable=True, movable_to=tuple(dict.fromkeys(wanted)))
