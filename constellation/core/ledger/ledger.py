"""The ledger itself: it commits each change whole or refuses it, and tells its followers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from constellation.core.ledger.change import Change, Decision
from constellation.core.ledger.history import History, footprint_of
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.receipts import Receipt, Receipts
from constellation.core.ledger.state import State
from constellation.core.ledger.use import RecentUse, TeamUse, UseChanges
from orbit_api.errors import OrbitError
from orbit_api.model.proposals import Cause, Effect, Outcome, Refusal, Refused
from orbit_api.model.records import Commit, Event, PublicRecord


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


class Ledger:
    def __init__(
        self,
        index: int = 0,
        records: Iterable[PublicRecord] = (),
        receipts: Iterable[Receipt] = (),
        use: Iterable[TeamUse] = (),
    ) -> None:
        self.index = index
        self.state = State()
        for record in records:
            self.state.write(Event(record))
        self.receipts = Receipts(receipts)
        self.use = RecentUse(self.state, use)
        self._history = History(index)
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
        if receipt := self.receipts.find(request_id, subject):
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
        try:
            self._commit(tuple(decision.events), Receipt(request_id, subject, outcome) if request_id else None)
        except Exception as error:
            self._failure = f"commit {outcome.index} failed with {error!r}; a restart recovers from the journal"
            raise LedgerFailed(self._failure) from error
        return outcome

    def commit_after(self, index: int) -> Commit | None:
        """The next commit, or None if `index` is the latest. Raises HistoryGone."""
        return self._history.after(index)

    def fork(self) -> "Ledger":
        """A copy with no history and no followers."""
        fork = Ledger(self.index, receipts=self.receipts)
        fork.state = self.state.fork()
        fork.use = RecentUse(fork.state, self.use)
        return fork

    def _commit(self, events: tuple[Event, ...], receipt: Receipt | None) -> None:
        self.index += 1
        use = self.use.bring_up_to_date(events)
        replaced = tuple(map(self.state.write, events))
        commit, size_bytes = Commit(self.index, events), footprint_of(events)
        self._history.add(commit, size_bytes)
        entry = Entry(commit, replaced, receipt, self.receipts.add(receipt) if receipt else (), use, size_bytes)
        for follower in self._followers:
            follower(entry)
