"""A standby's copy of the ledger, kept loaded so that a takeover need not read it."""

from dataclasses import replace

from constellation.core.changes.capsules import unplaced
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.state import State
from constellation.journal.image import Image
from constellation.journal.rows import PUBLIC, RowKey, record_in, state_of
from orbit_api.model.reasons import Why
from orbit_api.model.records import Capsule, Event

_ORDER = {kind: position for position, kind in enumerate(PUBLIC.values())}


class StandbyLedger:
    """`image` has the rows. Once it is warm, it has the records that they hold as well."""

    def __init__(self, image: Image, source: object) -> None:
        self.image = image
        self._source = source
        self._state: State | None = None

    def warm_up(self) -> None:
        self._state = self._state or state_of(self.image.by_kind().__getitem__, self._source)

    def add(self, changes: Image) -> None:
        state, self._state = self._state, None  # It stays cold if this raises.
        if state:
            self._write(state, changes)
        self.image.add(changes)
        self._state = state

    def become(self, whole: Image) -> None:
        """Catches up with a whole image, by what differs. The leader deletes the changes that led to it."""
        old = self.image.rows
        if self._state and whole.head == self.image.head:
            news = {row: value for row, value in whole.rows.items() if old.get(row) != value}
            self.add(replace(whole, rows=news, deleted=old.keys() - whole.rows.keys(), whole=False))
        if whole.head != self.image.head or list(old) != list(whole.rows):  # A row was deleted and made again.
            self._state = None
        self.image = whole

    def take_ledger(self) -> Ledger:
        """The records are the ledger's from now on, so this is cold again."""
        state, self._state = self._state, None
        return self.image.load(self._source, state)

    def _write(self, state: State, changes: Image) -> None:
        """An image has only the net of its commits, so this finds an order in which no capsule outlasts its node."""
        old, touched = self.image.rows, (row for row in (*changes.deleted, *changes.rows) if row.kind in _ORDER)
        for row in sorted({row for row in touched if row in old}, key=_position, reverse=True):
            if row in changes.deleted:
                state.write(Event(record_in(row, old[row], self._source), deleted=True))
            elif row.kind == PUBLIC[Capsule]:
                state.write(Event(unplaced(record_in(row, old[row], self._source), Why())))
        for row in sorted((row for row in changes.rows if row.kind in _ORDER), key=_position):
            state.write(Event(record_in(row, changes.rows[row], self._source)))


def _position(row: RowKey) -> int:
    return _ORDER[row.kind]
