"""The ledger: it commits each change atomically or refuses it, and notifies its followers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from constellation.core.ledger.change import UNCHANGED, Change, Decision
from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.commits import Changes, Entry, footprint_of
from constellation.core.ledger.counts import remainders
from constellation.core.ledger.history import History
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.receipts import Receipt, Receipts
from constellation.core.ledger.recent_commits import RecentCommits
from constellation.core.ledger.records import Write
from constellation.core.ledger.state import TEAM_TABLES, State
from constellation.core.ledger.stops import fail_unrepeatable, follow_up
from constellation.core.ledger.use import RecentUse, TeamUse
from orbit_api.model.history import EndedRun
from orbit_api.model.proposals import Cause, Effect, Outcome, Refusal, Refused
from orbit_api.primitives.errors import OrbitError

_CREATED = Effect.CREATED


class LedgerFailed(OrbitError):
    """A commit raised part of the way through. What is in memory can no longer be trusted, so the process must stop."""


class Ledger:
    def __init__(
        self,
        index: int = 0,
        state: State | None = None,
        receipts: Iterable[Receipt] = (),
        use: Iterable[TeamUse] = (),
        unarchived: Iterable[EndedRun] = (),
        checkpoints: Iterable[Checkpoint] = (),
    ) -> None:
        self.index = index
        self.state = state or State()
        self.receipts = Receipts(receipts)
        self.use = RecentUse(self.state, use)
        self.history = History(self.state, unarchived)
        self.checkpoints = {each.key: each for each in checkpoints}
        self._recent = RecentCommits(index)
        self.unannounced: list[Entry] = []
        self._followers: list[Callable[[Changes], None]] = []
        self._failure = ""

    def follow(self, follower: Callable[[Changes], None], *, first: bool = False) -> None:
        """Calls `follower` after commits. It must not propose from inside that call. The journal goes `first`."""
        self._followers.insert(0 if first else len(self._followers), follower)

    def drop_followers(self) -> None:
        """Breaks the reference cycle with the followers, so that memory is freed without a garbage collection."""
        self._followers.clear()

    def check_sound(self) -> None:
        """Raises LedgerFailed if any commit has failed."""
        if self._failure:
            raise LedgerFailed(self._failure)

    def propose(self, change: Change, request_id: str = "", subject: str = "", *, in_bulk: bool = False) -> Outcome:
        """Commits the change atomically, or refuses it. A request id is committed together with its outcome.

        With `in_bulk`, followers are not notified of a commit that creates something until `announce` is called. Such a
        commit must place nothing.
        """
        if self._failure:
            raise LedgerFailed(self._failure)
        if request_id and (receipt := self.receipts.find(request_id, subject)):
            if receipt.subject == subject:
                return receipt.outcome
            reuse = Refusal(Cause.CONFLICT, f"this request id was already used to {receipt.subject}")
            return Outcome(Effect.REFUSED, self.index, reuse)

        state, refusal = self.state, None
        try:
            decision = change.decide(state, self.index + 1)
            if state.quotas:
                check_quota(state, decision.writes)
        except Refused as error:
            # A refusal is kept under its id too: otherwise a copy of the request that was delayed
            # could succeed after its sender had been refused and gone elsewhere.
            decision, refusal = Decision(Effect.REFUSED, ()), error.refusal
        if not decision.writes and not request_id:
            return Outcome(decision.effect, self.index, refusal)
        outcome, private = Outcome(decision.effect, self.index + 1, refusal), []
        if request_id:
            expired = self.receipts.add(receipt := Receipt(request_id, subject, outcome))
            private = [Write(receipt), *(Write(each, deleted=True) for each in expired)]
        self._commit(decision, private, may_wait=in_bulk and decision.effect is _CREATED)
        return outcome

    def announce(self) -> None:
        """Notifies the followers of the commits that have not been announced yet."""
        if self.unannounced:
            self.state.add_up()
            changes, self.unannounced = Changes(self.unannounced), []
            try:
                for follower in self._followers:
                    follower(changes)
            except Exception as error:
                raise self._failed(error) from error

    def note_archived(self, count: int) -> None:
        """Drops the oldest `count` history records from the journal, once they have been archived elsewhere."""
        self.check_sound()
        self._commit(UNCHANGED, [Write(self.history.unarchived.popleft(), deleted=True) for _ in range(count)])

    def save(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Commits the checkpoints that differ from the stored values."""
        self.check_sound()
        changed = [each for each in checkpoints if each != self.checkpoints.get(each.key, Checkpoint(each.key))]
        for each in changed:
            if each.data:
                self.checkpoints[each.key] = each
            else:
                del self.checkpoints[each.key]
        if changed:
            writes = [Write(each, deleted=not each.data) for each in changed]
            self._commit(UNCHANGED, writes, sum(len(each.data) for each in changed))

    def commit_after(self, index: int) -> Entry | None:
        """The next commit, or None if `index` is the latest. Raises HistoryGone."""
        return self._recent.after(index)

    def records(self) -> list[object]:
        """Returns every record. Records are immutable, so they can be stored while the ledger keeps changing."""
        state = self.state
        by_team = [each for kind in TEAM_TABLES for each in state.by_team(kind).values()]
        tables: list[Mapping[Any, object]] = [state.nodes, *by_team, state.priority_classes, state.fair_shares]
        tables += state.downtimes, state.moved, state.missions, *state.capsules.values(), self.checkpoints
        others = (
            state.standing,
            state.id_offset,
            *state.stopping.all(),
            *self.receipts,
            *self.use,
            *self.history.unarchived,
        )
        return [*(each for table in tables for each in table.values()), *others]

    def fork(self) -> "Ledger":
        """Returns a copy with no history and no followers."""
        return Ledger(self.index, self.state.fork(), self.receipts, self.use)

    def _commit(
        self, decision: Decision, private: list[Write], private_bytes: int = 0, *, may_wait: bool = False
    ) -> None:
        if not may_wait:
            self.announce()  # Followers read the state, which this commit may take records out of.
        self.index += 1
        try:
            writes = self._write(decision, private, may_wait)
        except Exception as error:
            raise self._failed(error) from error
        entry = Entry(self.index, writes, private, footprint_of(writes) + private_bytes, decision.is_expiry)
        self._recent.add(entry)
        self.unannounced.append(entry)
        if not may_wait:
            self.announce()

    def _write(self, decision: Decision, private: list[Write], may_wait: bool) -> list[Write]:
        """Applies a decision to the state. Returns all writes that were made, and appends to `private`."""
        state, history, writes = self.state, self.history, list(decision.writes)
        if state.unrepeatable:
            fail_unrepeatable(state, writes)
        if not may_wait:  # New waiting work changes neither recent use nor counted records.
            self.use.bring_up_to_date(writes, private)
            writes += remainders(state, writes) if state.counted else ()
        may_stop = state.agents or state.stopping.by_node
        state.write(writes, adds_up=not may_wait or bool(state.quotas))
        has_past = decision.effect is not _CREATED and (may_stop or history.is_kept)
        endings = history.endings(self.index, writes) if has_past else ()
        if may_stop:
            follow_up(state, endings, decision.gone, writes)
        if has_past or decision.unstarted:
            private += map(Write, history.record(self.index, endings, writes, decision.unstarted))
        return writes

    def _failed(self, error: Exception) -> LedgerFailed:
        self._failure = f"commit {self.index} failed with {error!r}; a restart recovers from the journal"
        return LedgerFailed(self._failure)
