"""Submits Missions to a fleet, as `orbit submit` does."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from orbit_api.client.connections.addresses import parse_any_address
from orbit_api.client.connections.constellation import check_sendable
from orbit_api.client.files.bundle import ManifestFiles
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.in_flight import Submission, is_kubernetes
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.send_once import Sender
from orbit_api.client.submit.state.store import ClientState, ClientStateError, Endpoint
from orbit_api.client.submit.terms import SubmitFailure, Submitted, SubmitTerms
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.policy import PriorityClass
from orbit_api.model.proposals import Kind, Ref, Spec
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives.address import parse_address
from orbit_api.primitives.errors import OrbitError
from orbit_api.rules.selectors import Selector

_BATCH = 100


def submit(specs: Iterable[Spec], terms: SubmitTerms, tell: Tell = lambda _: None) -> list[Submitted]:
    """Sends each Mission among `specs` to one cluster, and says what came of it.

    A Mission that was submitted before, from anywhere, goes to the same place. Its Autoscalers and PriorityClass go
    with it, as do the Secrets and ConfigMaps that it names.
    The list is cut short at a team that is over budget, or at an unknown outcome. `tell` is given each warning.
    """
    return [each for batch in submit_in_batches(specs, terms, tell) for each in batch]


def submit_in_batches(
    specs: Iterable[Spec], terms: SubmitTerms, tell: Tell, manifests: Sequence[ManifestFiles] = (), team: str = ""
) -> Iterator[list[Submitted]]:
    """As `submit`, but gives each batch of results as it ends.

    A Kubernetes cluster is sent the `manifests` that specs were read from, with `team` in place of `default`.
    """
    specs = list(specs)
    missions, autoscalers = [_on_terms(each, terms) for each in _missions_in(specs)], _autoscalers_in(specs)
    budgets = [each for each in specs if isinstance(each, DisruptionBudget)]
    values = {Ref.to(each): each for each in specs if isinstance(each, Secret | ConfigMap)}
    planes, named = list(map(parse_address, terms.planes)), list(map(parse_any_address, terms.constellations))
    warnings = list(_left_out(specs))
    with (
        closing(ClientState(terms.state_dir, planes)) as state,
        closing(HintSource(planes, terms.dialer, tell)) as hints,
        closing(Connections(terms.dialer, terms.timeout_s, terms.uploads, hints.roster)) as connections,
    ):
        sender = Sender(replace(terms, constellations=named), state, hints, connections, tell)
        waiting = [Submission(each, autoscalers[each.key]) for each in missions]
        for batch, is_whole_file in _in_turn(sender, waiting, manifests, team):
            while warnings and not is_whole_file:
                tell(warnings.pop(0))
            yield (
                batch
                if is_whole_file
                else [
                    _send_along(
                        each,
                        [
                            *_named_by(each.mission, values),
                            *autoscalers[each.mission.key],
                            *_covering(each.mission, budgets),
                        ],
                        connections,
                    )
                    for each in batch
                ]
            )
            if any(each.failure in (SubmitFailure.OVER_BUDGET, SubmitFailure.OUTCOME_UNKNOWN) for each in batch):
                return


def submit_new(mission: Mission, terms: SubmitTerms, tell: Tell) -> Submitted:
    """For a name that must be free, and is not submitted again. So nothing is remembered of it once it has landed."""
    (result,) = submit([mission], replace(terms, forget=True, if_version=0), tell)
    if not result.failure:
        with suppress(ClientStateError), closing(ClientState(terms.state_dir, terms.planes)) as state:
            state.forget(mission.key, Endpoint(result.constellation, result.address))
    return result


def _in_turn(
    sender: Sender, submissions: list[Submission], manifests: Sequence[ManifestFiles], team: str
) -> Iterator[tuple[list[Submitted], bool]]:
    """First each file that a Kubernetes cluster may take whole, and then the Missions that are left."""
    by_key = {each.key: each for each in submissions}
    if manifests and sender.knows_kubernetes:
        from orbit_api.client.kubernetes.formats.object_sets import object_sets

        for objects in object_sets(manifests, team):
            members = [by_key[each.key] for each in objects.missions if each.key in by_key]
            needs_kubernetes = len(members) < len(objects.missions)
            lead = Submission(objects.missions[0], ()) if needs_kubernetes else members[0]
            lead.leads, lead.needs_kubernetes = objects, needs_kubernetes
            (result,) = sender.run([lead])
            is_whole = needs_kubernetes or is_kubernetes(Endpoint(result.constellation, result.address))
            for each in members:
                each.done, each.is_parted = each.done or is_whole, True
            yield [replace(result, mission=each) for each in objects.missions] if is_whole else [result], is_whole
    for batch in _batches([each for each in submissions if not each.done]):
        yield sender.run(batch), False


def _batches(submissions: Sequence[Submission]) -> Iterator[list[Submission]]:
    """One that depends on another comes in a later batch, when it is known where that one landed."""
    batch: dict[MissionKey, Submission] = {}
    for each in submissions:
        depends = any((each.key.team, name) in batch for name in each.mission.dependencies)
        if depends or len(batch) == _BATCH or each.key in batch:
            yield list(batch.values())
            batch = {}
        batch[each.key] = each
    if batch:
        yield list(batch.values())


def _left_out(specs: Sequence[Spec]) -> Iterator[str]:
    sent = Mission | PriorityClass | Autoscaler | DisruptionBudget | Secret | ConfigMap
    if others := sum(not isinstance(spec, sent) for spec in specs):
        objects = f"{others} object{'s' * (others > 1)}"
        yield f"warning: {objects} left out: nodes, quotas and limit ranges need `orbit apply`"
    keys = {spec.key for spec in specs if isinstance(spec, Mission)}
    for spec in (each for each in specs if isinstance(each, Autoscaler) and each.mission_key not in keys):
        yield f"warning: Autoscaler {spec.name} left out: its Mission is not here, so it needs `orbit apply`"
    for budget in (each for each in specs if isinstance(each, DisruptionBudget)):
        if not any(isinstance(each, Mission) and _covering(each, [budget]) for each in specs):
            yield f"warning: DisruptionBudget {budget.name} left out: it covers nothing here, so it needs `orbit apply`"


def _missions_in(specs: Sequence[Spec]) -> list[Mission]:
    """A PriorityClass among the specs travels as a number, because the Constellation may not have it."""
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
    """Movable work carries its selector, which holds for whoever moves it."""
    if not (terms.movable or mission.movable):
        return mission
    wanted = (*mission.movable_to, *Selector(terms.selector, terms.selector_requirements).all_requirements)
    return replace(mission, movable=True, movable_to=tuple(dict.fromkeys(wanted)))


def _autoscalers_in(specs: Sequence[Spec]) -> dict[MissionKey, list[Autoscaler]]:
    found: dict[MissionKey, list[Autoscaler]] = {spec.key: [] for spec in specs if isinstance(spec, Mission)}
    for spec in specs:
        if isinstance(spec, Autoscaler) and spec.mission_key in found:
            found[spec.mission_key].append(spec)
    return found


def _covering(mission: Mission, budgets: Sequence[DisruptionBudget]) -> list[DisruptionBudget]:
    own = (each for each in budgets if each.team == mission.team)
    return [each for each in own if any(each.covers(mission.name, module) for module in mission.modules)]


def _named_by(mission: Mission, values: Mapping[Ref, Spec]) -> list[Spec]:
    payloads = (each for module in mission.modules for each in module.all_payloads) if values else ()
    refs = [
        Ref(Kind.SECRET if each.secret else Kind.CONFIG_MAP, each.secret or each.config_map, mission.team)
        for payload in payloads
        for each in (*payload.env_from, *payload.mounts)
    ]
    return [values[each] for each in dict.fromkeys(refs) if each in values]


def _send_along(result: Submitted, companions: Sequence[Spec], connections: Connections) -> Submitted:
    """They follow a Mission to where it landed, so that no Constellation that refused it is given a Secret."""
    if not companions or result.failure:
        return result
    try:
        outcomes = zip(companions, connections.client(result.address).apply(companions), strict=True)
        problems = [(spec, outcome.refusal.message) for spec, outcome in outcomes if outcome.refusal]
    except OrbitError as error:
        problems = [(companions[0], f"{error}; submit it again")]
    if not problems:
        return result
    reason = f"it is in {result.constellation}, but its {Ref.to(problems[0][0]).kind} is not: {problems[0][1]}"
    return replace(result, effect=None, failure=SubmitFailure.ERROR, reason=reason, hinted=False)
