"""Lists the waiting work in the order in which it will be tried, with estimated start times.

The forecast walks its own queue, as if each piece of work had started in turn. A long queue takes a while, so the
forecast works from a copy of the entries and pauses between them. Each reason is computed when its row is made.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from constellation.core.changes.capsules import new_capsule
from constellation.core.ledger.records import StoredMission
from constellation.core.scheduler.explain.estimates import Estimates, Waiting
from constellation.core.scheduler.explain.reasons import Reasons
from constellation.core.scheduler.queue.active import ActiveQueue
from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.subqueue import Candidate, QueueEntry, SortKey, SubQueue
from constellation.core.scheduler.scheduler import Scheduler
from constellation.core.scheduler.shares import Shares
from constellation.core.scheduler.work import Account, Work, limit_of
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Reason, Why
from orbit_api.rules.resources import Resources

MOST_ESTIMATED = 200


@dataclass(frozen=True, kw_only=True)
class QueueFilter:
    """Filters for the queue listing. `limit` is the maximum number of rows, or 0 for all."""

    team: str = ""
    user: str = ""
    mission: str = ""
    limit: int = 0

    def passes(self, admitted: StoredMission) -> bool:
        team, name = admitted.key
        return self.team in ("", team) and self.user in ("", admitted.user) and self.mission in ("", name)


class Forecast:
    def __init__(self, scheduler: Scheduler, wanted: QueueFilter) -> None:
        state = scheduler.ledger.state
        self._scheduler = scheduler
        self._wanted = wanted
        self._now_s = state.now_s
        self._entries = list(scheduler.queue.entries.values())
        self._jobs = list(scheduler.backlog.jobs.items())
        self._reasons = Reasons(scheduler)
        self._shares, self._users = Shares(scheduler.ledger), scheduler.users.copy()
        self._order = Ranker(scheduler.order, state, self._shares, self._users)
        self._reservations = {each.work.sets[0].capsules[0].key: each for each in scheduler.reservations}
        self._promoted = set(scheduler.reservations.promoted)
        self._estimates = Estimates(scheduler, self._now_s)
        self._steps = self._estimates.steps()
        self._layout, self._has_limits = self._table_layout(), bool(scheduler.running.with_limits or state.downtimes)
        self._members: dict[SubQueue, list[QueueEntry]] = {}
        self._unstarted: dict[SubQueue, int] = {}  # Placeholders for unstarted completions, with their counts.
        self._hopeless: set[SubQueue] = set()

    def rows(self) -> Iterator[QueuedWork | None]:
        """Yields the rows in queue order. None marks a point at which the caller may pause."""
        line, left = ActiveQueue(self._order), 0
        for entry in (*self._entries, *self._completions()):
            members = self._members.setdefault(entry.subqueue, [])
            if self._wanted.passes(entry.admitted):
                left += not members if entry.subqueue.gang else entry.capsule.count
            members.append(entry)
            yield None
        for subqueue in self._members if left else ():
            candidates = self._candidates(subqueue)
            (head := next(candidates)).rest = candidates
            line.push(head)
            yield None
        position, sent, last, last_subqueue = 1, 0, None, None
        in_order, first = self._in_order(line), []
        for each in itertools.islice(in_order, MOST_ESTIMATED):  # Later work affects when earlier work starts.
            first.append(each)
            yield None
        for entry, waiting in itertools.chain(first, in_order):
            if not left:
                break
            if self._wanted.passes(entry.admitted):
                left, name = left - 1, entry.capsule.mission
                if last and (last_subqueue, last.mission, last.position + last.capsules) == (
                    entry.subqueue,
                    name,
                    position,
                ):
                    requests = Resources.total([last.requests, entry.capsule.requests])
                    last = replace(last, capsules=last.capsules + 1, requests=requests)
                else:
                    yield last
                    if (sent := sent + bool(last)) == self._wanted.limit > 0:
                        return
                    yield from self._estimating(waiting) if waiting else ()
                    last, last_subqueue = (
                        self._row(entry, position, waiting.start_s if waiting else None),
                        entry.subqueue,
                    )
            position += self._unstarted.get(entry.subqueue, 1)
            yield None
        yield last

    def _completions(self) -> Iterator[QueueEntry]:
        """Yields a placeholder for each Module's unstarted completions, at its job's place in the queue."""
        state = self._scheduler.ledger.state
        for key, jobs in self._jobs:
            for module, count in list(jobs.values()) if key in state.missions else ():
                admitted, sibling = state.missions[key], next(iter(state.records_of(key).values()), None)
                if sibling:
                    subqueue = SubQueue(None, Account(key.team, admitted.user), gang=False)
                    self._unstarted[subqueue] = count
                    capsule = new_capsule(
                        admitted, module, str(module.completions and module.completions - count), sibling.batch, 0.0
                    )
                    sort_key = SortKey(-admitted.priority, not module.node_name, sibling.batch, math.inf, 0)
                    yield QueueEntry(
                        capsule.but(queued_s=sibling.queued_s or self._now_s), module, admitted, sort_key, subqueue
                    )

    def _candidates(self, subqueue: SubQueue) -> Iterator[Candidate]:
        members = sorted(self._members[subqueue], key=lambda entry: entry.sort_key)
        blocked = self._scheduler.queue.blocked
        is_aside = subqueue.row is None and subqueue.entries and not self._scheduler.queue.is_due(subqueue)
        if is_aside or (subqueue.row is not None and blocked.fields["never"][subqueue.row]):
            self._hopeless.add(subqueue)
        module, reserved = members[0].module, subqueue.reserved
        total: Mapping[str, int] = module.envelope.demand.amounts
        limit_s = limit_of(module)
        if subqueue.gang:
            total, limit_s = (work := self._work_of(members[0])).total, work.limit_s
        singles = (
            each.part(one) if each.capsule.count > 1 else each for each in members for one in each.capsule.singles()
        )
        for position, entry in enumerate(members[:1] if subqueue.gang else singles):
            rank = self._order.of_work(entry, total, limit_s, is_next=not position)
            yield Candidate(entry, rank, total, reserved)
            reserved = None

    def _work_of(self, entry: QueueEntry) -> Work:
        together = self._members[entry.subqueue] if entry.subqueue.gang else [entry]
        return Work.of(entry.admitted, [each.capsule for each in together])

    def _in_order(self, line: ActiveQueue) -> Iterator[tuple[QueueEntry, Waiting | None]]:
        """Yields the entries in queue order. Up to MOST_ESTIMATED of them come with the input for their estimates."""
        for position, candidate in enumerate(iter(line.pop, None)):
            subqueue, waiting = (entry := candidate.entry).subqueue, None
            if subqueue not in self._hopeless:
                if position < MOST_ESTIMATED and self._has_limits and self._layout == self._table_layout():
                    self._estimates.add(waiting := self._waiting(entry))
                if subqueue not in self._unstarted:  # Completions replace capsules that are already counted.
                    self._shares.pretend_started(subqueue.account.team, candidate.total)
                self._users.note_start(subqueue.account)
            yield entry, waiting

    def _waiting(self, entry: QueueEntry) -> Waiting:
        work, capsule, module = self._work_of(entry), entry.capsule, entry.module
        run_s, reservable_s = work.limit_s, entry.since_s + self._scheduler.reservations.wait_s
        # Completions run in waves. The first wave starts when an earlier capsule ends.
        if count := self._unstarted.get(entry.subqueue):
            wave = min(module.replicas, count, self._array_wave(entry) if module.array else count)
            work, run_s = Work.of(entry.admitted, [capsule] * wave), limit_of(module) * math.ceil(count / wave)
        times_s = run_s, self._not_before_s(entry), reservable_s if work.limit_s == math.inf else -math.inf
        return Waiting(work, entry.subqueue, *times_s, None if count else self._reservations.get(capsule.key))

    def _estimating(self, waiting: Waiting) -> Iterator[None]:
        while self._estimates.is_open(waiting) and self._layout == self._table_layout():
            yield next(self._steps, None)

    def _array_wave(self, entry: QueueEntry) -> int:
        """Assumes that an array keeps running as many tasks at a time as it runs now, since it need not fit at once."""
        tasks = self._scheduler.ledger.state.tasks.get(entry.admitted.key, {}).get(entry.module.name)
        return max(tasks.placed.bit_count() if tasks else 0, 1)

    def _not_before_s(self, entry: QueueEntry) -> float:
        if entry.subqueue not in self._unstarted:
            return self._now_s
        capsule, module = entry.capsule, entry.module
        siblings = self._scheduler.ledger.state.records_of(capsule.mission_key).values()
        placed = [each.placed_s for each in siblings if each.holds_room and each.module == capsule.module]
        return max(min(placed, default=self._now_s) + (module.time_limit_s or 0), self._now_s)

    def _row(self, entry: QueueEntry, position: int, start_s: float | None) -> QueuedWork:
        capsule, module, subqueue = entry.capsule, entry.module, entry.subqueue
        together = self._members[subqueue] if subqueue.gang else [entry]
        requests, size = capsule.requests, sum(each.capsule.count for each in together)
        if size > 1:
            requests = Resources.total(each.capsule.requests.times(each.capsule.count) for each in together)
        if count := self._unstarted.get(subqueue):
            requests = Resources.total([requests.times(count)])
            text = f"completions that have yet to start, as the job runs {module.replicas} at a time"
            if module.array:
                text = "further tasks of its array, which follow as its team's quota and its own limit allow"
            why, start_s = Why(Reason.CONCURRENCY_LIMIT, text), start_s if module.time_limit_s else None
        else:
            why = self._reasons.of(capsule)
        limit_s, own = max(limit_of(each.module) for each in together), self._reservations.get(capsule.key)
        return QueuedWork(
            position=position,
            team=capsule.team,
            user=subqueue.account.user,
            mission=capsule.mission,
            module="" if subqueue.gang else capsule.module,
            capsules=count or size,
            requests=requests,
            priority=entry.admitted.priority,
            time_limit_s=limit_s if limit_s < math.inf else 0.0,
            waited=timedelta(seconds=max(self._now_s - entry.since_s, 0)),
            reason=why.text,
            reason_code=why.code,
            estimated_start=_as_time(start_s),
            reserved=bool(
                own and own.work in self._promoted and start_s and start_s <= max(own.start_s, self._now_s) < math.inf
            ),
        )

    def _table_layout(self) -> object:
        table = self._scheduler.table
        return table.width, len(table.free), len(table.devices)


def _as_time(seconds: float | None) -> datetime | None:
    """Converts seconds to a datetime. Returns None for None, or for a time after about the year 5000."""
    return datetime.fromtimestamp(seconds, UTC) if seconds is not None and seconds < 1e11 else None
