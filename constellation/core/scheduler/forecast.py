"""Lists the waiting work in the order in which it will be tried, with when each is likely to start.

It walks a line of its own, as if each piece of work had started in turn. A long queue takes a while, so it works from
a copy of the entries, and pauses between them. Reasons are those of the moment at which each row is made.
"""

import itertools
import math
from bisect import insort
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from constellation.core.ledger.capsules import new_capsule
from constellation.core.scheduler.backlog import Backlog
from constellation.core.scheduler.queue.line import Line, PlaceInLine
from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.shares import Shares
from constellation.core.scheduler.queue.subqueue import QueueEntry, SortKey, SubQueue
from constellation.core.scheduler.reasons import Reasons
from constellation.core.scheduler.reservations.timeline import Timeline
from constellation.core.scheduler.rooms import Rooms
from constellation.core.scheduler.scheduler import Scheduler
from constellation.core.scheduler.work import Account, Replica, Work, limit_of
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission
from orbit_api.rules.resources import Resources

MOST_ESTIMATED = 200


@dataclass(frozen=True, kw_only=True)
class QueueFilter:
    """Each narrows the list. `limit` is the most rows, or 0 for all."""

    team: str = ""
    user: str = ""
    mission: str = ""
    limit: int = 0

    def passes(self, admitted: AdmittedMission) -> bool:
        team, name = admitted.key
        return self.team in ("", team) and self.user in ("", admitted.user) and self.mission in ("", name)


class Forecast:
    def __init__(self, scheduler: Scheduler, backlog: Backlog, wanted: QueueFilter) -> None:
        state = scheduler.ledger.state
        self._scheduler = scheduler
        self._wanted = wanted
        self._now_s = state.now_s
        self._entries = list(scheduler.queue.entries.values())
        self._jobs = list(backlog.jobs.items())
        self._reasons = Reasons(scheduler)
        self._shares, self._users = Shares(scheduler.ledger), scheduler.users.copy()
        self._order = Ranker(scheduler.order, state, self._shares, self._users)
        self._reservations = {each.work.sets[0].capsules[0].key: each for each in scheduler.reservations}
        self._timeline = Timeline(Rooms.of(scheduler.table), scheduler.running.by_time_limit())
        self._layout = self._table_layout()
        self._estimates_left = MOST_ESTIMATED if scheduler.running.with_limits else 0
        self._members: dict[SubQueue, list[QueueEntry]] = {}
        self._unstarted: dict[SubQueue, int] = {}  # Stand-ins for completions, with how many each stands for.
        self._hopeless: set[SubQueue] = set()
        self._held: dict[tuple[str, str], list[tuple[float, int]]] = {}  # By team and resource: ends, and amounts.

    def rows(self) -> Iterator[QueuedWork | None]:
        """None marks a point at which the caller may pause."""
        line, left = Line(self._order), 0
        for entry in (*self._entries, *self._completions()):
            members = self._members.setdefault(entry.subqueue, [])
            left += self._wanted.passes(entry.admitted) and not (entry.subqueue.gang and members)
            members.append(entry)
            yield None
        for subqueue in self._members if left else ():
            candidates = self._candidates(subqueue)
            (first := next(candidates)).rest = candidates
            line.push(first)
            yield None
        position, sent, last, last_subqueue = 1, 0, None, None
        while left and (candidate := line.pop()):
            entry, count = candidate.entry, self._unstarted.get(candidate.entry.subqueue, 1)
            start_s = self._pretend_start(candidate, count)
            if self._wanted.passes(entry.admitted):
                left, name = left - 1, entry.replica.capsule.mission
                if last and (last_subqueue, last.mission, last.position + last.capsules) == (
                    entry.subqueue,
                    name,
                    position,
                ):
                    requests = Resources.total([last.requests, entry.replica.capsule.requests])
                    last = replace(last, capsules=last.capsules + 1, requests=requests)
                else:
                    yield last
                    if (sent := sent + bool(last)) == self._wanted.limit > 0:
                        return
                    last, last_subqueue = self._row(entry, position, start_s), entry.subqueue
            position += count
            yield None
        yield last

    def _completions(self) -> Iterator[QueueEntry]:
        """A job's next completion takes over the place in the queue of the one that has ended."""
        state = self._scheduler.ledger.state
        for key, jobs in self._jobs:
            for module, count in list(jobs.values()) if key in state.missions else ():
                admitted, sibling = state.missions[key], next(iter(state.capsules_of(key).values()), None)
                if sibling:
                    subqueue = SubQueue(None, Account(key.team, admitted.user), gang=False)
                    self._unstarted[subqueue] = count
                    capsule = new_capsule(
                        admitted, module, str(module.completions and module.completions - count), sibling.batch, 0.0
                    )
                    sort_key = SortKey(-admitted.priority, not module.node_name, sibling.batch, math.inf, 0)
                    yield QueueEntry(
                        Replica(capsule, module), admitted, sort_key, sibling.queued_s or self._now_s, subqueue
                    )

    def _candidates(self, subqueue: SubQueue) -> Iterator[PlaceInLine]:
        members = sorted(self._members[subqueue], key=lambda entry: entry.sort_key)
        parked = self._scheduler.queue.parked
        is_aside = subqueue.row is None and subqueue.entries and not self._scheduler.queue.is_due(subqueue)
        if is_aside or (subqueue.row is not None and parked.fields["never"][subqueue.row]):
            self._hopeless.add(subqueue)
        module, reserved = members[0].replica.module, subqueue.reserved
        total: Mapping[str, int] = module.envelope.demand.amounts
        limit_s = limit_of(module)
        if subqueue.gang:
            total, limit_s = (work := self._work_of(members[0])).total, work.limit_s
        for entry in members[:1] if subqueue.gang else members:
            rank = self._order.of_work(entry, total, limit_s, reserved)
            yield PlaceInLine(entry, rank, total, reserved)
            reserved = None

    def _work_of(self, entry: QueueEntry) -> Work:
        together = self._members[entry.subqueue] if entry.subqueue.gang else [entry]
        return Work.of(entry.admitted, [each.replica for each in together])

    def _pretend_start(self, candidate: PlaceInLine, count: int) -> float | None:
        """Returns when that would be, if limits allow an estimate."""
        entry = candidate.entry
        if entry.subqueue in self._hopeless:
            return None
        start_s = (
            self._estimate(entry, count) if self._estimates_left and self._layout == self._table_layout() else None
        )
        if entry.subqueue not in self._unstarted:  # Those take the place of capsules that count already.
            self._shares.pretend_started(entry.subqueue.account.team, candidate.total)
        self._users.note_start(entry.subqueue.account, self._now_s)
        return start_s

    def _estimate(self, entry: QueueEntry, count: int) -> float | None:
        self._estimates_left -= 1
        work, module = self._work_of(entry), entry.replica.module
        run_s = work.limit_s
        if entry.subqueue in self._unstarted:  # They run in waves, the first once an earlier completion has ended.
            wave = min(module.replicas, count, self._array_wave(entry) if module.array else count)
            work, run_s = Work.of(entry.admitted, [entry.replica] * wave), limit_of(module) * math.ceil(count / wave)
        if (not_before_s := max(self._not_before_s(entry), self._within_most_s(work))) == math.inf:
            return None
        reservation = self._reservations.get(entry.replica.capsule.key)
        if reservation and reservation.is_timed:
            start_s, seats = max(reservation.start_s, not_before_s), reservation.seats
        elif slot := self._timeline.earliest(self._scheduler.parts.of(work), not_before_s):
            start_s, seats = slot.start_s, slot.draft.seats
        else:
            return None
        self._timeline.book(seats, start_s + run_s)
        for name in self._shares.of(team := work.account.team).most.keys() & work.total.keys():
            insort(self._held[team, name], (start_s + run_s, work.total[name]))
        if entry.subqueue in self._unstarted:  # They will take their nodes from any reservation that is behind them.
            taken = self._scheduler.table.mask_of([seat.column for seat in seats])
            self._reservations = {key: r for key, r in self._reservations.items() if not (r.columns & taken).any()}
        return start_s if start_s < math.inf else None

    def _array_wave(self, entry: QueueEntry) -> int:
        """An array need not fit all at once, so it is taken to go on with as many tasks as it runs now."""
        tasks = self._scheduler.ledger.state.tasks.get(entry.admitted.key)
        return max(tasks.placed.bit_count() if tasks else 0, 1)

    def _within_most_s(self, work: Work) -> float:
        """When enough of its team's work will have ended for it to stay within the team's most."""
        team, start_s = work.account.team, self._now_s
        for name in (most := self._shares.of(team).most).keys() & work.total.keys():
            if (team, name) not in self._held:
                self._held[team, name] = sorted(self._scheduler.running.held_by(team, name))
            left = most[name] - work.total[name]
            for end_s, amount in itertools.chain([(math.inf, 0)], reversed(self._held[team, name])):
                if (left := left - amount) < 0:
                    start_s = max(start_s, end_s)
                    break
        return start_s

    def _not_before_s(self, entry: QueueEntry) -> float:
        if entry.subqueue not in self._unstarted:
            return self._now_s
        capsule, module = entry.replica
        siblings = self._scheduler.ledger.state.capsules_of(capsule.mission_key).values()
        placed = [each.placed_s for each in siblings if each.holds_room and each.module == capsule.module]
        return max(min(placed, default=self._now_s) + (module.time_limit_s or 0), self._now_s)

    def _row(self, entry: QueueEntry, position: int, start_s: float | None) -> QueuedWork:
        (capsule, module), subqueue = entry.replica, entry.subqueue
        together = self._members[subqueue] if subqueue.gang else [entry]
        requests = (
            Resources.total(each.replica.capsule.requests for each in together) if together[1:] else capsule.requests
        )
        if count := self._unstarted.get(subqueue):
            requests = Resources.total([requests.times(count)])
            text = f"completions that have yet to start, as the job runs {module.replicas} at a time"
            if module.array:
                text = "further tasks of its array, which follow as its team's quota and its own limit allow"
            why, start_s = Why(Reason.CONCURRENCY_LIMIT, text), start_s if module.time_limit_s else None
        else:
            why = self._reasons.of(capsule)
        limit_s = max(limit_of(each.replica.module) for each in together)
        return QueuedWork(
            position=position,
            team=capsule.team,
            user=subqueue.account.user,
            mission=capsule.mission,
            module="" if subqueue.gang else capsule.module,
            capsules=count or len(together),
            requests=requests,
            priority=entry.admitted.priority,
            time_limit_s=limit_s if limit_s < math.inf else 0.0,
            waited=timedelta(seconds=max(self._now_s - entry.since_s, 0)),
            reason=why.text,
            reason_code=why.code,
            estimated_start=_as_time(start_s),
            reserved=capsule.key in self._reservations,
        )

    def _table_layout(self) -> object:
        table = self._scheduler.table
        return table.width, len(table.free), len(table.devices)


def _as_time(seconds: float | None) -> datetime | None:
    """None too for a time that is past the year 5000."""
    return datetime.fromtimestamp(seconds, UTC) if seconds is not None and seconds < 1e11 else None
