"""The answers to request ids, kept so that a retry gets the first answer again."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orbit_api.model.proposals import Outcome
from orbit_api.primitives import limits
from orbit_api.primitives.memory import footprint

_USUAL_BYTES = 400


@dataclass(frozen=True, slots=True)
class Receipt:
    """`subject` says what was asked, as "VERB KIND [TEAM/]NAME ...", so that a reused id is noticed."""

    request_id: str
    subject: str
    outcome: Outcome

    @property
    def key(self) -> str:
        return key_of(self.request_id, self.subject)

    @property
    def footprint(self) -> int:
        return _USUAL_BYTES + len(self.subject) + (footprint(self.outcome.refusal) if self.outcome.refusal else 0)


def key_of(request_id: str, subject: str) -> str:
    """An id counts within the team of the object, whoever sends it. No name has a slash, and no id a line break."""
    before, slash, _ = subject.partition("/")
    return f"{before.split(' ', 2)[-1] if slash else ''}\n{request_id}"


class Receipts:
    """The latest ones, oldest first."""

    def __init__(self, receipts: Iterable[Receipt]) -> None:
        self._by_key = OrderedDict((receipt.key, receipt) for receipt in receipts)
        self._bytes = sum(receipt.footprint for receipt in self)

    def __iter__(self) -> Iterator[Receipt]:
        return iter(self._by_key.values())

    def find(self, request_id: str, subject: str) -> Receipt | None:
        return self._by_key.get(key_of(request_id, subject))

    def has_all_after(self, index: int) -> bool:
        """Whether it is certain that none from a later commit has made way. Receipts go only when it is full."""
        has_been_full = len(self._by_key) > limits.REQUEST_IDS // 2 or self._bytes > limits.RECEIPT_BYTES // 2
        return not has_been_full or next(iter(self)).outcome.index <= index

    def add(self, receipt: Receipt) -> list[Receipt]:
        """Returns those that had to make way."""
        self._by_key[receipt.key] = receipt
        self._bytes += receipt.footprint
        expired = []
        while len(self._by_key) > limits.REQUEST_IDS or self._bytes > limits.RECEIPT_BYTES:
            expired.append(self._by_key.popitem(last=False)[1])
            self._bytes -= expired[-1].footprint
        return expired
