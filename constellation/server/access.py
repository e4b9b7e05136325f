"""Who may call each of a Constellation's methods, and what each may see."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from constellation.core.ledger.records import Author, StoredMission
from constellation.core.queries.reads import Reads
from orbit_api.model.job_options import PrivateEnvironment
from orbit_api.model.keys import DEFAULT_TEAM, CapsuleKey, MissionKey
from orbit_api.model.mission import Mission, Module, with_environment
from orbit_api.model.payload import Payload
from orbit_api.model.policy import BUILT_IN_PRIORITIES
from orbit_api.model.proposals import Kind, Ref, Spec
from orbit_api.model.records import AdmittedMission, AdmittedTerms
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import WITHHELD, ConfigMap, Secret
from orbit_api.model.services import ServiceVersion
from orbit_api.net.callers import OPERATORS, READERS, WRITERS, Caller, Protocols, Role, Rule
from orbit_api.net.local_accounts import Account
from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Ability
from orbit_api.v1 import objects_pb2

R = TypeVar("R")
_NODES = frozenset({Role.NODE})
_TEAMS_OWN = ("mission", "autoscaler", "secret", "config_map", "disruption_budget")
_TEAMS_OWN_NAMES = "Missions, Autoscalers, DisruptionBudgets, Secrets and ConfigMaps"
_RESTING_ON: dict[Kind, type] = {Kind.SECRET: Secret, Kind.CONFIG_MAP: ConfigMap, Kind.AUTOSCALER: Autoscaler}
_TEAMS_KINDS = [objects_pb2.Kind.Value(f"KIND_{each.upper()}") for each in _TEAMS_OWN]


def _may_propose(caller: Caller, request: Any) -> None:
    for proposal in request.proposals if caller.role is Role.TEAM else ():
        kind = proposal.WhichOneof("spec")
        if kind not in _TEAMS_OWN:
            raise Denied(f"{caller} may apply only {_TEAMS_OWN_NAMES}, and not a {kind}")
        caller.must_own(getattr(proposal, kind).team or DEFAULT_TEAM, "change the work")


def _may_delete(caller: Caller, request: Any) -> None:
    if caller.role is Role.TEAM and request.ref.kind not in _TEAMS_KINDS:
        raise Denied(f"{caller} may delete only {_TEAMS_OWN_NAMES}")
    caller.must_own(request.ref.team or DEFAULT_TEAM, "change the work")


def _may_change(caller: Caller, request: Any) -> None:
    caller.must_own(request.team or DEFAULT_TEAM, "change the work")


def _may_enter(caller: Caller, request: Any) -> None:
    caller.must_own(request.capsule.team or DEFAULT_TEAM, "reach into the capsules")


RULES = {
    "Apply": Rule(WRITERS, _may_propose),
    "DryRun": Rule(WRITERS, _may_propose, at_once=limits.COPIES_AT_ONCE),
    "Delete": Rule(WRITERS, _may_delete),
    "Scale": Rule(WRITERS, _may_change),
    **dict.fromkeys(("Cancel", "Retry", "Hold", "Release"), Rule(WRITERS, _may_change)),
    "ReadLog": Rule(
        WRITERS,
        lambda caller, request: caller.must_own(request.team or DEFAULT_TEAM, "read the logs"),
        at_once=limits.LOG_READS,
    ),
    "Cordon": Rule(OPERATORS),
    "Drain": Rule(OPERATORS),
    "SetStanding": Rule(OPERATORS),
    "Backup": Rule(OPERATORS, at_once=limits.COPIES_AT_ONCE),
    "Wait": Rule(READERS),
    "ListQueue": Rule(READERS, at_once=limits.QUEUE_LISTINGS),
    "Snapshot": Rule(READERS),
    "Watch": Rule(READERS, at_once=limits.WATCHERS),
    "GetStatus": Rule(READERS),
    "Recommend": Rule(READERS),
}
_OF_ITS_NODE = Rule(_NODES, lambda caller, request: caller.must_be(request.node), protocols=Protocols.OWN)
_IN_ANY_PROTOCOL = replace(_OF_ITS_NODE, protocols=Protocols.ANY)
AGENT_RULES = {
    "Report": replace(
        _IN_ANY_PROTOCOL, check=lambda caller, request: caller.must_be(request.node.name), at_once=limits.NODES
    ),
    "Follow": replace(_IN_ANY_PROTOCOL, at_once=2 * limits.NODES),
    **dict.fromkeys(("SendLog", "PutResults"), _IN_ANY_PROTOCOL),
    **dict.fromkeys(("Reply", "GetUpload", "GetEarlierResults", "GetSecrets"), _OF_ITS_NODE),
}
ENROLMENT_RULES = {
    **dict.fromkeys(("CreateToken", "ListTokens", "DeleteToken"), Rule(OPERATORS, at_once=limits.COPIES_AT_ONCE)),
    "RenewCertificate": Rule(READERS | _NODES, at_once=limits.COPIES_AT_ONCE, protocols=Protocols.ANY),
}
HISTORY_RULES = dict.fromkeys(("ListRuns", "Account"), Rule(READERS, at_once=limits.HISTORY_READS))
CAPSULE_RULES = {
    "Upload": Rule(WRITERS, _may_change, at_once=limits.TRANSFERS_AT_ONCE),
    "Download": Rule(WRITERS, _may_enter, at_once=limits.TRANSFERS_AT_ONCE),
    "Exec": Rule(WRITERS, _may_enter),
    "WriteInput": Rule(WRITERS, _may_enter),
}
SERVICE_RULES = {
    **dict.fromkeys(("GetRollout", "ListVersions", "ListEndpoints"), Rule(READERS)),
    **dict.fromkeys(("UndoRollout", "RestartService"), Rule(WRITERS, _may_change)),
}
MOVE_RULES = {
    "ListMovable": Rule(WRITERS, at_once=limits.QUEUE_LISTINGS),
    **dict.fromkeys(
        ("Offer", "ReceiveCopy"), Rule(WRITERS, lambda caller, request: _may_change(caller, request.admitted.mission))
    ),
    "TakeOver": Rule(WRITERS, lambda caller, request: _may_change(caller, request.work.admitted.mission)),
    "ReadUpload": Rule(WRITERS, _may_change, at_once=limits.TRANSFERS_AT_ONCE),
    **dict.fromkeys(
        ("BeginHandover", "DecideHandover", "EndHandover", "EndArrival", "ForgetMove"), Rule(WRITERS, _may_change)
    ),
}


JOB_RULES = {
    "ListJobs": Rule(READERS),
    "GetCaller": Rule(READERS),
    "Requeue": Rule(WRITERS, _may_change),
    "Control": Rule(WRITERS, _may_enter, at_once=limits.LOG_READS),
}


def local_caller(account: Account) -> Caller:
    if not account.groups:
        raise Denied(
            f"account {account.name} is not let in; ask the Constellation's operator to add it to a group that "
            "--allow-group names"
        )
    team, *others = account.groups
    return Caller(Role.TEAM, team, user=account.name, more_teams=tuple(others), account=account.name)


def author_of(caller: Caller, login: str = "") -> Author:
    if job := caller.job:
        return Author(job.login, job.verified, job.is_confined)
    return Author(login, caller.person, is_team=caller.role is Role.TEAM)


def may_act_for(caller: Caller, admitted: AdmittedTerms) -> bool:
    """Whether the caller may move this work. Work keeps its verified user, so a teammate may not vouch for it."""
    return caller.role is not Role.TEAM or admitted.verified_user in ("", caller.person)


def check_priority(caller: Caller, mission: Mission, read: Reads) -> None:
    """Limits a team's priority to the operator's highest PriorityClass, because preemption affects other teams."""
    if caller.role is Role.TEAM:
        most = max(
            [0, *(each.value for each in read.priority_classes.values() if each.name not in BUILT_IN_PRIORITIES)]
        )
        if mission.priority_class in BUILT_IN_PRIORITIES or (mission.priority or 0) > most:
            raise Denied(f"{caller} may use a priority of {most} at most, the highest of an operator's PriorityClass")


def check_scaling(caller: Caller, key: MissionKey, read: Reads) -> None:
    check_owner(caller, key, read)
    check_scaled_priority(caller, key, read)


def check_scaled_priority(caller: Caller, key: MissionKey, read: Reads) -> None:
    """Checks an existing Mission's priority, which an operator may have set higher than the team is allowed."""
    if admitted := read.missions.get(key):
        check_priority(caller, admitted.mission, read)


def check_running(caller: Caller, key: CapsuleKey, node_name: str, read: Reads) -> None:
    """Checks that the caller may enter a capsule, which means acting as its user's or an operator's account."""
    admitted, node, capsule = read.missions.get(key.mission_key), read.nodes.get(node_name), read.capsule(key)
    if caller.role is not Role.TEAM or not admitted or not node:
        return
    if caller.job:
        check_own(caller, admitted)
        return
    user = admitted.verified_user_of(key.module, capsule.revision if capsule else admitted.revision(key.module))
    user = admitted.runs_for(capsule) if capsule else user
    if Ability.OPERATORS_ONLY in node.abilities:
        raise Denied(f"{caller} may not reach into a capsule that runs under an operator's account")
    if Ability.ACCOUNTS in node.abilities and user not in ("", caller.person):
        raise Denied(f"{caller} may not reach into a capsule that runs as {user}")


def check_owner(caller: Caller, key: MissionKey, read: Reads) -> None:
    if admitted := read.missions.get(key):
        check_own(caller, admitted)


def check_own(caller: Caller, admitted: AdmittedMission | StoredMission) -> None:
    """Denies changes to a teammate's work. Work from an operator or a team-wide certificate belongs to the team."""
    if caller.role is Role.TEAM and _is_a_teammates(caller, admitted):
        raise Denied(f"Mission {admitted.key} is {_whose(admitted)}'s, and only they and operators may change it")


def check_changes(caller: Caller, changes: Iterable[tuple[Ref, Spec | None]], read: Reads) -> None:
    """Checks changes, each a ref with its new spec or None for a deletion. Anyone may apply an unchanged spec."""
    values: set[Ref] = set()
    for ref, spec in changes if caller.role is Role.TEAM else ():
        if ref.kind is Kind.MISSION:
            if (before := read.missions.get(key := MissionKey(ref.team, ref.name))) and before.mission != spec:
                check_owner(caller, key, read)
        elif (kind := _RESTING_ON.get(ref.kind)) and (
            known := read.by_team(kind).get(ref.team, {}).get(ref.name)
        ) != spec:
            for scaler in (each for each in (known, spec) if isinstance(each, Autoscaler)):
                check_owner(caller, scaler.mission_key, read)
            values |= set() if kind is Autoscaler else {ref}
    if values:
        _check_readers(caller, values, read)


def _is_a_teammates(caller: Caller, admitted: AdmittedMission | StoredMission) -> bool:
    """Whether the Mission belongs to someone other than the caller.

    A job has rights only over its owner's work. Work with an operator's account or environment stays the operator's.
    """
    if job := caller.job:
        return admitted.key.name != job.mission and _whose(admitted) != (job.verified or job.login)
    if not admitted.by_team and any(each.account or each.inherits_environment for each in admitted.modules):
        return admitted.modules[0].account != caller.person
    if admitted.by_team and not admitted.verified_user:  # An operator's job submitted the Mission.
        return any(each.inherits_environment for each in admitted.modules)
    return admitted.by_team and admitted.verified_user not in ("", admitted.key.team, caller.person)


def _whose(admitted: AdmittedMission | StoredMission) -> str:
    module = admitted.modules[0]
    return (module.account_verified and module.account) or admitted.verified_user or admitted.submitted_by


def _check_readers(caller: Caller, values: Collection[Ref], read: Reads) -> None:
    """Denies changes to Secrets and ConfigMaps that a teammate's or an operator's Mission reads.

    An operator's Module counts even after it has ended, because the team may retry it.
    """
    teams, is_privileged = {each.team for each in values}, _has_privileged_nodes(read)
    for admitted in (each for key, each in read.missions.items() if key.team in teams):
        is_a_teammates = _is_a_teammates(caller, admitted) and not read.has_ended(admitted)
        for module in (*admitted.modules, *(each.module for each in admitted.outgoing)):
            is_an_operators = is_privileged and not module.from_team
            named = _values_of(module, admitted.key.team) if is_a_teammates or is_an_operators else ()
            if ref := next((each for each in named if each in values), None):
                owner = _whose(admitted) if is_a_teammates else "an operator"
                raise Denied(
                    f"{ref} is read by Mission {admitted.key}, which is {owner}'s, so {caller} may not change it"
                )


def _values_of(module: Module, team: str) -> Iterator[Ref]:
    for source in (each for payload in module.all_payloads for each in (*payload.env_from, *payload.mounts)):
        yield Ref(Kind.SECRET, source.secret, team) if source.secret else Ref(Kind.CONFIG_MAP, source.config_map, team)


def _has_privileged_nodes(read: Reads) -> bool:
    return any({Ability.ACCOUNTS, Ability.OPERATORS_ONLY}.intersection(each.abilities) for each in read.nodes.values())


def visible(caller: Caller, record: R) -> R:
    """Returns a record without the values that the caller may not see.

    Environments often hold secrets, so only the team and operators see their values. No one sees a Secret's values.
    """
    if isinstance(record, Secret):
        return cast(R, replace(record, data=record.data.blanked(), sealed_by=WITHHELD))
    if isinstance(record, ConfigMap) and not caller.owns(record.team):
        return cast(R, replace(record, data=record.data.blanked()))
    # Past versions are large, and ListVersions returns them.
    if isinstance(record, AdmittedMission) and record.past_versions:
        record = replace(record, past_versions=(), service_version=record.past_versions[-1].number + 1)
    if isinstance(record, AdmittedMission) and record.mission.job and record.mission.job.environment:
        record = replace(record, mission=with_environment(record.mission, PrivateEnvironment(sealed_by=WITHHELD)))
    if not isinstance(record, AdmittedMission) or caller.owns(record.mission.team):
        return record
    return replace(
        record,
        mission=replace(record.mission, modules=tuple(map(_blanked, record.mission.modules))),
        defaulted=tuple(map(_blanked, record.defaulted)),
        outgoing=tuple(replace(each, module=_blanked(each.module)) for each in record.outgoing),
    )


def visible_version(caller: Caller, team: str, version: ServiceVersion) -> ServiceVersion:
    return version if caller.owns(team) else replace(version, modules=tuple(map(_blanked, version.modules)))


def _blanked(module: Module) -> Module:
    def blank(payloads: tuple[Payload, ...]) -> tuple[Payload, ...]:
        return tuple(replace(each, env=Labels(dict.fromkeys(each.env, "")), script=b"") for each in payloads)

    if not module.annotations and not any(each.env or each.script for each in module.all_payloads):
        return module
    payloads, init_payloads = blank(module.payloads), blank(module.init_payloads)
    return replace(
        module,
        payloads=payloads,
        init_payloads=init_payloads,
        annotations=Labels(dict.fromkeys(module.annotations, "")),
    )
