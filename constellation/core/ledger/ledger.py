"""The ledger itself: it commits each change whole or refuses it, and keeps receipts and recent history."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from constellation.core.ledger.change import Change, Decision
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.state import State
from orbit_api import limits
from orbit_api.errors import HistoryGone
from orbit_api.model.proposals import Cause, Effect, Outcome, Refusal, Refused
from orbit_api.model.records import Commit, Event, PublicRecord


@dataclass(frozen=True, slots=True)
class Receipt:
    """The answer to a request id. `subject` says what was asked, so that a reused id is noticed."""

    request_id: str
    subject: str
    outcome: Outcome


class Entry(NamedTuple):
    """A commit, with what the journal and the scheduler need besides."""

    commit: Commit
    replaced: tuple[PublicRecord | None, ...]  # What each event overwrote.
    receipt: Receipt | None
    expired_request_id: str


class Ledger:
    def __init__(self, index: int = 0, records: Iterable[PublicRecord] = (), receipts: Iterable[Receipt] = ()) -> None:
        self.index = index
        self.state = State()
        for record in records:
            self.state.write(Event(record))
        self._receipts = OrderedDict((receipt.request_id, receipt) for receipt in receipts)
        self._history: dict[int, Commit] = {}
        self._history_weight = 0
        self._followers: list[Callable[[Entry], None]] = []

    @property
    def receipts(self) -> Iterable[Receipt]:
        return self._receipts.values()

    def follow(self, follower: Callable[[Entry], None]) -> None:
        """Calls `follower` after each commit. It must not propose from inside that call."""
        self._followers.append(follower)

    def drop_followers(self) -> None:
        """They and the ledger hold one another, so without this its memory would wait for a search for cycles."""
        self._followers.clear()

    def propose(self, change: Change, request_id: str = "", subject: str = "") -> Outcome:
        """Commits the change whole, or refuses it. A request id commits with its answer."""
        if receipt := self._receipts.get(request_id):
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
        self._commit(tuple(decision.events), Receipt(request_id, subject, outcome) if request_id else None)
        return outcome

    def commit_after(self, index: int) -> Commit | None:
        """The next commit, or None if `index` is the latest."""
        if index != self.index and index + 1 not in self._history:
            oldest = self.index - len(self._history)
            raise HistoryGone(f"a watch can start from index {oldest} to {self.index}, not from {index}")
        return self._history.get(index + 1)

    def fork(self) -> "Ledger":
        """A copy with no history and no followers."""
        fork = Ledger(self.index, receipts=self.receipts)
        fork.state = self.state.fork()
        return fork

    def _commit(self, events: tuple[Event, ...], receipt: Receipt | None) -> None:
        self.index += 1
        replaced = tuple(map(self.state.write, events))
        expired = ""
        if receipt:
            self._receipts[receipt.request_id] = receipt
            if len(self._receipts) > limits.REQUEST_IDS:
                expired, _ = self._receipts.popitem(last=False)
        commit = Commit(self.index, events)
        self._remember(commit)
        entry = Entry(commit, replaced, receipt, expired)
        for follower in self._followers:
            follower(entry)

    def _remember(self, commit: Commit) -> None:
        self._history[commit.index] = commit
        self._history_weight += len(commit.events) or 1
        while self._history_weight > limits.WATCH_EVENTS and len(self._history) > 1:
            oldest = self._history.pop(commit.index - len(self._history) + 1)
            self._history_weight -= len(oldest.events) or 1
