"""The ledger itself: it commits each change whole or refuses it, and tells its followers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from constellation.core.ledger.change import UNCHANGED, Change, Decision
from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.history import History, HistoryChanges
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.receipts import Receipt, Receipts
from constellation.core.ledger.recent_commits import RecentCommits, footprint_of
from constellation.core.ledger.state import State
from constellation.core.ledger.stops import follow_up
from constellation.core.ledger.use import RecentUse, TeamUse, UseChanges
from orbit_api.model.history import EndedRun
from orbit_api.model.proposals import Cause, Effect, Outcome, Refusal, Refused
from orbit_api.model.records import Commit, Event, PublicRecord
from orbit_api.primitives.errors import OrbitError


class LedgerFailed(OrbitError):
    """A commit raised part of the way through. What is in memory can no longer be trusted, so the process must stop."""


class Entry(NamedTuple):
    """A commit, with what the journal and the scheduler need besides."""

    commit: Commit
    replaced: tuple[PublicRecord | None, ...]  # What each event overwrote.
    receipt: Receipt | None
    expired: Sequence[Receipt]
    use: UseChanges
    size_bytes: int  # Roughly, in memory.
    history: HistoryChanges
    checkpoints: Sequence[Checkpoint] = ()
    is_expiry: bool = False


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
        self._followers: list[Callable[[Entry], None]] = []
        self._failure = ""

    def follow(self, follower: Callable[[Entry], None], *, first: bool = False) -> None:
        """Calls `follower` after each commit. It must not propose from inside that call. The journal goes `first`."""
        self._followers.insert(0 if first else len(self._followers), follower)

    def drop_followers(self) -> None:
        """They and the ledger hold one another, so without this its memory would wait for a search for cycles."""
        self._followers.clear()

    def check_sound(self) -> None:
        """Raises LedgerFailed if any commit has."""
        if self._failure:
            raise LedgerFailed(self._failure)

    def propose(self, change: Change, request_id: str = "", subject: str = "") -> Outcome:
        """Commits the change whole, or refuses it. A request id commits with its answer."""
        self.check_sound()
        if request_id and (receipt := self.receipts.find(request_id, subject)):
            if receipt.subject == subject:
                return receipt.outcome
            reuse = Refusal(Cause.CONFLICT, f"this request id was already used to {receipt.subject}")
            return Outcome(Effect.REFUSED, self.index, reuse)

        refusal = None
        try:
            decision = change.decide(self.state, self.index + 1)
            check_quota(self.state, decision.events)
        except Refused as error:
            # A refusal is kept under its id too: otherwise a copy of the request that was delayed
            # could succeed after its sender had been refused and gone elsewhere.
            decision, refusal = Decision(Effect.REFUSED, ()), error.refusal
        if not decision.events and not request_id:
            return Outcome(decision.effect, self.index, refusal)
        outcome = Outcome(decision.effect, self.index + 1, refusal)
        self._commit(decision, Receipt(request_id, subject, outcome) if request_id else None)
        return outcome

    def note_archived(self, count: int) -> None:
        """The earliest so many records of history are safe elsewhere, so the journal may drop them."""
        self.check_sound()
        self._commit(UNCHANGED, None, [self.history.unarchived.popleft() for _ in range(count)])

    def save(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Commits those that change anything."""
        self.check_sound()
        changed = [each for each in checkpoints if each != self.checkpoints.get(each.key, Checkpoint(each.key))]
        for each in changed:
            if each.data:
                self.checkpoints[each.key] = each
            else:
                del self.checkpoints[each.key]
        if changed:
            self._commit(UNCHANGED, None, checkpoints=changed)

    def commit_after(self, index: int) -> Commit | None:
        """The next commit, or None if `index` is the latest. Raises HistoryGone."""
        return self._recent.after(index)

    def fork(self) -> "Ledger":
        """A copy with no past and no followers."""
        return Ledger(self.index, self.state.fork(), self.receipts, self.use)

    def _commit(
        self,
        decision: Decision,
        receipt: Receipt | None,
        archived: Sequence[EndedRun] = (),
        checkpoints: Sequence[Checkpoint] = (),
    ) -> None:
        self.index += 1
        try:
            use = self.use.bring_up_to_date(decision.events)
            events, replaced, ended = self._write(decision)
            commit, size_bytes = Commit(self.index, events), footprint_of(events)
            self._recent.add(commit, size_bytes)
            expired = self.receipts.add(receipt) if receipt else ()
            if checkpoints:
                size_bytes += sum(len(each.data) for each in checkpoints)
            entry = Entry(
                commit,
                replaced,
                receipt,
                expired,
                use,
                size_bytes,
                HistoryChanges(ended, archived),
                checkpoints,
                decision.is_expiry,
            )
            for follower in self._followers:
                follower(entry)
        except Exception as error:
            self._failure = f"commit {self.index} failed with {error!r}; a restart recovers from the journal"
            raise LedgerFailed(self._failure) from error

    def _write(
        self, decision: Decision
    ) -> tuple[tuple[Event, ...], tuple[PublicRecord | None, ...], Sequence[EndedRun]]:
        """Returns all that it wrote, what each overwrote, and history's new records."""
        state, history, events = self.state, self.history, list(decision.events)
        may_stop = state.agents or state.stopping.by_node
        replaced = list(map(state.write, events))
        has_past = any(replaced) and (may_stop or history.is_kept)
        endings = list(history.endings(self.index, events, replaced)) if has_past else []
        if may_stop:
            follow_up(state, endings, decision.gone, events, replaced)
        ended = (
            history.record(self.index, endings, events, decision.unstarted) if has_past or decision.unstarted else ()
        )
        return tuple(events), tuple(replaced), ended
