"""Lists jobs by id: first the jobs in the ledger, and then the jobs and runs that only history has."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from constellation.core.changes.conditions import conditions_on
from constellation.core.changes.endings import has_ended, unmade_tasks
from constellation.core.components import Components
from constellation.core.ledger.history import job_info, span_of
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.scheduler.explain.reasons import Reasons
from orbit_api.model.execution import Execution
from orbit_api.model.history import EndedRun, JobInfo, RunEnd
from orbit_api.model.indexes import parse_indexes, spell_indexes
from orbit_api.model.jobs import JobFilter, JobRecord, JobRequest, JobState
from orbit_api.model.keys import MissionKey
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.model.status import why_deferred

_PASSED_OVER_AT_ONCE = 500


class JobListing:
    """One listing. Read `live` to its end first, and then pass `past` all of history's runs, latest first."""

    def __init__(self, parts: Components, wanted: JobFilter) -> None:
        self._parts, self._state, self._wanted = parts, parts.state, wanted
        self._ids, self._names = frozenset(wanted.ids), frozenset(wanted.names)
        self._users, self._teams = frozenset(wanted.users), frozenset(wanted.teams)
        self._reasons = Reasons(parts.scheduler)
        self._listed_tasks: dict[int, int] = {}  # A bitmask by job id. A job that is not an array uses bit 0.
        self._listed_runs: dict[tuple[int, int | None], int] = {}
        self._ranks: dict[tuple[int, int], list[EndedRun]] = {}  # By job id and run, until all ranks have been read.

    def live(self) -> Iterator[JobRecord | None]:
        """Yields the jobs in the ledger. None marks a point at which the caller may pause."""
        is_over = self._parts.retention.over_since_s
        for position, key in enumerate(self._candidates()):
            admitted = self._state.missions.get(key)
            ended_s = is_over(key)
            is_too_old = ended_s and (self._wanted.only_unended or ended_s < self._wanted.since_s)
            if admitted and not is_too_old and not admitted.template.schedule and self._is_of_interest(admitted):
                yield from filter(self._is_new_and_wanted, self._rows_of(admitted))
            elif not position % _PASSED_OVER_AT_ONCE:
                yield None

    def past(self, runs: Iterable[EndedRun]) -> Iterator[JobRecord]:
        for run in runs:
            if not (job := run.job) or not self._passes(job, run.mission, run.team, run.user):
                continue
            ranks = [run]
            if job.capsules > 1 and run.slot:
                (ranks := self._ranks.setdefault((job.id, run.run), [])).append(run)
                if len(ranks) < job.capsules:
                    continue
                del self._ranks[job.id, run.run]
            yield from self._past_row(job, ranks)

    def rest(self) -> Iterator[JobRecord]:
        """Yields the rows left over after `past`: jobs whose capsules did not all start together."""
        by_job: dict[int, list[EndedRun]] = {}
        for (job_id, _), ranks in self._ranks.items():
            by_job.setdefault(job_id, []).extend(ranks)
        for ranks in by_job.values():
            if job := ranks[0].job:
                yield from self._past_row(job, list({(e.module, e.slot): e for e in reversed(ranks)}.values()))

    def _candidates(self) -> list[MissionKey]:
        state = self._state
        if not self._ids:
            return list(state.jobs.values())
        keys, of_tasks = [state.jobs.get(each) for each in sorted(self._ids)], self._ids - state.jobs.keys()
        lowest, highest = min(of_tasks, default=0), max(of_tasks, default=0)
        arrays = map(state.missions.__getitem__, state.arrays) if of_tasks else ()
        keys += (e.key for e in arrays if e.job_id < highest and lowest <= e.job_id + e.task_ids)
        return list(dict.fromkeys(filter(None, keys)))

    def _is_of_interest(self, admitted: StoredMission) -> bool:
        options, (team, name) = admitted.template.job, admitted.key
        return (
            (not self._teams or team in self._teams)
            and (not self._names or name in self._names or bool(options and options.name in self._names))
            and (not self._users or (admitted.modules[0].account or admitted.owner) in self._users)
        )

    def _passes(self, job: JobInfo, mission: str, team: str, user: str) -> bool:
        return (
            (not self._teams or team in self._teams)
            and (not self._names or not self._names.isdisjoint((mission, job.name)))
            and (not self._users or (job.account or user) in self._users)
        )

    def _is_new_and_wanted(self, row: JobRecord) -> bool:
        """Whether the row passes the filter. It also records the row, so that history does not list it again."""
        if self._wanted.from_history:
            bits = parse_indexes(row.tasks) if row.tasks else 1 << (row.task or 0)
            self._listed_tasks[row.job.id] = self._listed_tasks.get(row.job.id, 0) | bits
            if self._wanted.earlier_attempts:
                self._listed_runs[row.job.id, row.task] = row.run
        return self._is_wanted(row)

    def _is_wanted(self, row: JobRecord) -> bool:
        wanted = self._wanted
        if row.has_ended and (wanted.only_unended or row.ended_s < wanted.since_s):
            return False
        if 0 < wanted.until_s < row.submitted_s:
            return False
        if not self._ids or row.job.id in self._ids or row.id in self._ids:
            return True
        offsets = [each - row.job.id - 1 for each in self._ids] if row.tasks else []
        return any(0 <= each < row.job.task_ids and parse_indexes(row.tasks) >> each & 1 for each in offsets)

    def _rows_of(self, admitted: StoredMission) -> Iterator[JobRecord]:
        """Returns a job's rows. All are built at once, because the ledger may change while they are read."""
        state, key = self._state, admitted.key
        base = JobRecord(
            job=(job := job_info(admitted)),
            mission=key.name,
            team=key.team,
            user=job.account or admitted.owner,
            state=JobState.PENDING,
            requests=admitted.modules[0].envelope.requests,
            labels=admitted.template.labels,
            submitted_s=admitted.submitted_s or admitted.queued_s,
            request=self._request_of(admitted),
            module=admitted.modules[0].name,
        )
        shown = {own: each for own, each in state.records_of(key).items() if _is_current(admitted, each)}
        stopping = (each for each in state.stopping.of(key) if _is_current(admitted, each.capsule))
        shown |= {each.capsule.key: each.shown for each in stopping if not _holds_room(shown.get(each.capsule.key))}
        if key not in state.arrays:
            return iter([self._row(base, admitted, list(shown.values()))])
        started = [each for each in shown.values() if each.node or (each.pending and each.attempts)]
        rows = [self._row(replace(base, task=int(c.slot)), admitted, [c]) for e in started for c in e.singles()]
        tasks = state.tasks_of(admitted)
        waiting = (tasks.pending | unmade_tasks(state, admitted)) & ~sum(each.bits for each in started)
        if waiting and not admitted.stop_reason:
            first = [each for each in shown.values() if each.pending and not each.attempts][:1]
            rows.append(self._row(replace(base, tasks=spell_indexes(waiting)), admitted, first))
        return iter(rows)

    def _row(self, base: JobRecord, admitted: StoredMission, capsules: Sequence[StoredCapsule]) -> JobRecord:
        ran = sorted((each for each in capsules if each.node), key=_rank)
        submitted_s = base.submitted_s or min((each.queued_s for each in capsules), default=0.0)
        is_over = capsules[0].finished if base.task is not None else has_ended(self._state, admitted)
        if not ran or not (is_over or any(each.holds_room for each in ran)):
            waiting = next((each for each in capsules if each.pending), None)
            why = admitted.why_stopped if is_over else self._why_waiting(admitted, waiting)
            return replace(
                base,
                state=_end_for(why.code) if is_over else JobState.PENDING,
                reason=why.text,
                reason_code=why.code,
                submitted_s=submitted_s,
                ended_s=self._parts.retention.over_since_s(admitted.key) or self._state.now_s if is_over else 0.0,
                attempts=waiting.attempts if waiting else 0,
            )
        states = {each.state for each in ran}
        lead = min(ran, key=lambda c: (c.state is not CapsuleState.FAILED, c.reason_code is Reason.CANCELLED))
        executions = [self._execution_of(each) for each in ran]
        spans = [span_of(c, e, c.ended_s or self._state.now_s) for c, e in zip(ran, executions, strict=True)]
        if CapsuleState.PLACED in states:
            state, why = JobState.RUNNING, Why()
        elif CapsuleState.STOPPING in states:
            state, why = JobState.STOPPING, next(c.why for c in ran if c.state is CapsuleState.STOPPING)
        else:
            why = admitted.why_stopped if base.task is None and admitted.stop_reason else lead.why
            state = (
                JobState.SUCCEEDED if lead.state is CapsuleState.SUCCEEDED and why == lead.why else _end_for(why.code)
            )
        last, has_verdict = (
            executions[ran.index(lead)] or Execution(),
            state not in (JobState.RUNNING, JobState.STOPPING),
        )
        return replace(
            base,
            state=state,
            reason=why.text,
            reason_code=why.code,
            run=ran[0].run,
            module=ran[0].module,
            nodes=tuple(dict.fromkeys(each.node for each in ran)),
            submitted_s=submitted_s,
            started_s=min(start_s or each.placed_s for (start_s, _), each in zip(spans, ran, strict=True)),
            ended_s=max(end_s for _, end_s in spans) * has_verdict,
            exit_code=last.exit_code if has_verdict else None,
            signal=last.signal * has_verdict,
            attempts=ran[0].attempts,
            peak_memory_bytes=max((each.peak_memory_bytes for each in executions if each), default=0),
            steps=executions[0].steps if executions[0] else (),
        )

    def _execution_of(self, capsule: StoredCapsule) -> Execution | None:
        report = None if capsule.finished else self._state.observed.report_on(capsule)
        return report.execution if report else capsule.execution

    def _why_waiting(self, admitted: StoredMission, capsule: StoredCapsule | None) -> Why:
        if capsule:
            return self._reasons.of(capsule)
        if why := why_deferred(admitted.public(), self._parts.starts.note(admitted.key)):
            return why
        module = admitted.modules[0]
        if module.array and self._state.tasks_of(admitted).placed.bit_count() >= module.replicas:
            return Why(Reason.CONCURRENCY_LIMIT, f"only {module.replicas} of its tasks may run at once")
        return Why(Reason.NOT_YET_TRIED, "waiting for the scheduler")

    def _request_of(self, admitted: StoredMission) -> JobRequest:
        module, options = admitted.template.modules[0], admitted.template.job
        payload, named = module.payloads[0] if module.payloads else None, admitted.template.dependencies
        others = (self._state.missions.get(admitted.key._replace(name=e)) for e in admitted.awaits if e in named)
        return JobRequest(
            command=payload.command[0] if payload and payload.command else "",
            streams=payload.streams if payload else None,
            conditions=tuple(
                replace(each, mission=str(other.job_id))
                for other in filter(None, others)
                for each in conditions_on(admitted, other.key.name)
            ),
            any_condition=bool(options and options.any_condition),
            singleton=bool(options and options.singleton and set(admitted.awaits) - set(named)),
            exclusive=module.exclusive,
            no_requeue=module.no_requeue,
            not_before_s=admitted.not_before_s,
            priority=admitted.priority,
        )

    def _past_row(self, job: JobInfo, runs: Sequence[EndedRun]) -> Iterator[JobRecord]:
        runs = sorted(runs, key=_rank)
        first, listed = runs[0], self._listed_tasks.get(job.id, 0)
        task = int(first.slot) if job.is_array and first.slot else None
        bits = parse_indexes(first.tasks) if first.tasks else 1 << (task or 0)
        self._listed_tasks[job.id] = listed | bits
        is_shown = self._listed_runs.get((job.id, task)) == first.run
        if not bits & ~listed and (is_shown or not first.slot or not self._wanted.earlier_attempts):
            return
        lead = min(runs, key=lambda each: (each.end is RunEnd.SUCCEEDED, each.end is RunEnd.CANCELLED))
        row = JobRecord(
            job=job,
            mission=first.mission,
            team=first.team,
            user=job.account or first.user,
            task=task,
            tasks=spell_indexes(bits & ~listed) if first.tasks else "",
            state=JobState(lead.end.value),
            reason=lead.reason,
            reason_code=lead.reason_code,
            run=first.run,
            module=first.module,
            nodes=tuple(dict.fromkeys(each.node for each in runs if each.node)),
            requests=first.requests,
            labels=first.labels,
            submitted_s=job.submitted_s or first.queued_s,
            started_s=min(filter(None, (each.started_s for each in runs)), default=first.ended_s * bool(first.node)),
            ended_s=max(each.ended_s for each in runs),
            exit_code=lead.exit_code,
            signal=lead.signal,
            peak_memory_bytes=max(each.peak_memory_bytes for each in runs),
            steps=first.steps,
        )
        if self._is_wanted(row):
            yield row


def _is_current(admitted: StoredMission, capsule: StoredCapsule) -> bool:
    """False for a capsule left from an earlier revision, or from an earlier Mission with the same name."""
    is_known = any(each.name == capsule.module for each in admitted.modules)
    return is_known and capsule.revision == admitted.revision(capsule.module) and not 0 < capsule.run < admitted.created


def _holds_room(capsule: StoredCapsule | None) -> bool:
    return capsule is not None and capsule.holds_room


def _rank(run: StoredCapsule | EndedRun) -> tuple[int, str]:
    return len(run.slot), run.slot


def _end_for(code: Reason) -> JobState:
    return JobState.CANCELLED if code is Reason.CANCELLED else JobState.FAILED
