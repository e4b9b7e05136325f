"""The answers to request ids, kept so that a retry gets the first answer again."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orbit_api.model.proposals import Outcome
from orbit_api.primitives import limits
from orbit_api.primitives.memory import footprint

_USUAL_BYTES = 400
_MOST_SHARE = 0.25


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
    """Returns a receipt's key. An id is scoped to the object's team, whoever sends the request.

    The key is unambiguous because no name contains a slash, and no id contains a line break.
    """
    before, slash, _ = subject.partition("/")
    return f"{before.split(' ', 2)[-1] if slash else ''}\n{request_id}"


class Receipts:
    """The latest receipts, oldest first. When full, a team that has over a quarter of them evicts its own first."""

    def __init__(self, receipts: Iterable[Receipt]) -> None:
        self._by_key = OrderedDict[str, Receipt]()
        self._by_team: dict[str, OrderedDict[str, None]] = {}
        self._bytes, self._bytes_by_team = 0, Counter[str]()
        for receipt in receipts:
            self._put(receipt)

    def __iter__(self) -> Iterator[Receipt]:
        return iter(self._by_key.values())

    def find(self, request_id: str, subject: str) -> Receipt | None:
        return self._by_key.get(key_of(request_id, subject))

    def has_all_after(self, index: int, team: str) -> bool:
        """Whether it is certain that none of the team's receipts from after `index` has been evicted."""
        if len(self._by_key) <= limits.REQUEST_IDS // 2 and self._bytes <= limits.RECEIPT_BYTES // 2:
            return True
        oldest = self._by_key[
            next(iter(self._by_team[team] if self._share_of(team) > _MOST_SHARE / 2 else self._by_key))
        ]
        return oldest.outcome.index <= index

    def add(self, receipt: Receipt) -> list[Receipt]:
        """Adds a receipt, and returns the receipts that were evicted to make room."""
        team, expired = self._put(receipt), []
        while len(self._by_key) > limits.REQUEST_IDS or self._bytes > limits.RECEIPT_BYTES:
            has_its_share = self._share_of(team) > _MOST_SHARE and len(self._by_team[team]) > 1
            expired.append(self._pop(next(iter(self._by_team[team] if has_its_share else self._by_key))))
        return expired

    def _share_of(self, team: str) -> float:
        return max(
            len(self._by_team.get(team, ())) / limits.REQUEST_IDS, self._bytes_by_team[team] / limits.RECEIPT_BYTES
        )

    def _put(self, receipt: Receipt) -> str:
        self._by_key[key := receipt.key] = receipt
        if (team := key.partition("\n")[0]) not in self._by_team:
            self._by_team[team] = OrderedDict()
        self._by_team[team][key] = None
        self._bytes += (size_bytes := receipt.footprint)
        self._bytes_by_team[team] += size_bytes
        return team

    def _pop(self, key: str) -> Receipt:
        receipt, team = self._by_key.pop(key), key.partition("\n")[0]
        del self._by_team[team][key]
        self._bytes -= receipt.footprint
        self._bytes_by_team[team] -= receipt.footprint
        if not self._by_team[team]:
            del self._by_team[team], self._bytes_by_team[team]
        return receipt
