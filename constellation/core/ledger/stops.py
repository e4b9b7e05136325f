"""Prevents two live copies: a run that is taken off its node is stopping until its agent reports it gone.

Individual changes need not handle this. `follow_up` inspects each commit, and adds the runs that are now stopping and
the marks on the capsules that must wait for them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from constellation.core.ledger.history import RunEnding
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from constellation.core.ledger.state import State
from orbit_api.model.execution import Execution
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.records import CapsuleState
from orbit_api.model.schedule import Overlap


def follow_up(state: State, endings: Sequence[RunEnding], gone: Collection[CapsuleKey], writes: list[Write]) -> None:
    """Adds stopping runs and `awaits_stop` marks to the state and to `writes`. Call it after applying `writes`."""
    nodes_before = {each.before.name: each.before for each in writes if type(each.before) is Node}
    for ending in endings:
        node = nodes_before.get(ending.capsule.node) or state.nodes.get(ending.capsule.node)
        is_left_running = ending.capsule.holds_room and ending.capsule.key not in gone
        if node and is_left_running and (run := _stopping_run(state, ending, node)):
            state.write([write := Write(run)])
            writes.append(write)
    if not (state.stopping or state.stopping.waiting or state.restored_nodes):
        return
    own = {each.record.key: each for each in writes if type(each.record) is StoredCapsule}
    concerned = _concerned(state, writes)
    if _begins_or_ends_restore(state, nodes_before.values()):
        concerned = (each.key for each in state.all_records() if each.pending)
    for key in dict.fromkeys([*own, *concerned]):
        capsule = state.records_of(key.mission_key).get(key)
        if capsule and capsule.awaits_stop != (must_wait := capsule.pending and _must_wait(state, capsule)):
            state.write([mark := Write(capsule.but(awaits_stop=must_wait))])
            if key in own:
                own[key].record, own[key].split_from = mark.record, None
            else:
                writes.append(mark)


def fail_unrepeatable(state: State, writes: Sequence[Write]) -> None:
    """Rewrites `writes` so that a `no_requeue` job fails instead of being requeued. Call it before applying them."""
    for write in writes:
        again = write.record
        if type(again) is not StoredCapsule or write.deleted or again.mission_key not in state.unrepeatable:
            continue
        was = state.record_for(again.key)
        is_requeued = was and was.holds_room and again.pending and again.revision == was.revision
        if was and is_requeued and state.module_of(was).no_requeue:
            report, now = state.observed.report_on(was), datetime.fromtimestamp(state.now_s, UTC)
            seen = report.execution if report else Execution(started_at=datetime.fromtimestamp(was.placed_s, UTC))
            write.record = was.because(again.why.reworded(f"{again.reason}, and it is not to be requeued")).but(
                state=CapsuleState.FAILED,
                execution=replace(seen, finished_at=now, exit_code=None, ready=False, usage=None),
                unaccounted=False,
                ended_s=state.now_s,
            )


def _stopping_run(state: State, ending: RunEnding, node: Node) -> StoredStop | None:
    capsule, admitted, record = ending
    module, report = admitted.module_of(capsule), state.observed.report_on(capsule)
    if not (node.agent and module.runs) or (report and report.ended) or not (node.ready or module.outlasts_loss):
        return None
    if node.name not in state.nodes and not module.outlasts_loss:
        return None
    return StoredStop(
        capsule=capsule,
        agent=node.agent,
        index=record.index,
        ended=record,
        due_s=state.now_s + module.stops_after_s + module.grace_s,
        outlasts_loss=module.outlasts_loss,
        scheduled_by=admitted.scheduled_by,
    )


def _concerned(state: State, writes: Sequence[Write]) -> Iterator[CapsuleKey]:
    """The capsules whose waiting may have begun or ended with these writes' stopping runs."""
    runs = [each.record for each in writes if type(each.record) is StoredStop]
    yield from (each.capsule.key for each in runs)
    missions = dict.fromkeys(each.mission_key for each in runs)
    for key in missions:
        if key in state.missions and state.missions[key].template.gang:
            yield from state.records_of(key)
    teams = {key.team for key in missions if key not in state.stopping.by_mission}
    yield from (each for team in sorted(teams) for each in state.stopping.followers.get(team, ()))


def _begins_or_ends_restore(state: State, before: Collection[Node]) -> bool:
    """Whether a ready node has come into doubt after a restore, or the last such node has been accounted for."""
    ready = state.restored_and_ready
    came = (each.name in ready and not (each.restored_at and each.ready) for each in before)
    return any(came) if ready else any(each.restored_at for each in before)


def _awaits_restore(state: State, admitted: StoredMission, module: Module) -> bool:
    """Whether a job must wait because it may have been started after the restored backup was taken.

    Nodes that are not reporting delay neither work submitted since the restore, nor work that asks to be requeued if it
    is lost.
    """
    is_old = admitted.created < next(iter(state.restored_nodes.values()))
    return bool(state.restored_and_ready) or (is_old and module.outlasts_loss)


def _must_wait(state: State, capsule: StoredCapsule) -> bool:
    admitted, stopping = state.missions[key := capsule.mission_key], state.stopping
    if not ((module := admitted.module_of(capsule)).is_job or module.rollout.in_place):
        return False
    if module.is_job and state.restored_nodes and _awaits_restore(state, admitted, module):
        return True
    if capsule.key in stopping.by_capsule or (admitted.template.gang and key in stopping.by_mission):
        return True
    follows = (MissionKey(key.team, name) for name in admitted.template.dependencies)
    return any(each in stopping.by_mission for each in follows) or _overlaps(state, admitted)


def _overlaps(state: State, admitted: StoredMission) -> bool:
    """Whether the Mission is a run of a schedule that forbids overlap, and another of its runs is still stopping."""
    parent = state.missions.get(MissionKey(admitted.key.team, admitted.scheduled_by)) if admitted.scheduled_by else None
    if not parent or not parent.template.schedule or parent.template.schedule.overlap is Overlap.ALLOW:
        return False
    others = (next(iter(runs.values())) for key, runs in state.stopping.by_mission.items() if key != admitted.key)
    return any((each.team, each.scheduled_by) == parent.key for each in others)
