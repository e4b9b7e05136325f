"""Groups equivalent nodes, so that the first node of each group can represent the whole group."""

from bisect import bisect_left


class EquivalentNodes:
    """The columns of each group, by its nodes' fingerprint."""

    def __init__(self) -> None:
        self._groups: dict[int, list[int]] = {}  # Negated and sorted: the first column, which changes most, is last.

    def join(self, group: int, column: int) -> int | None:
        """Adds a column to a group. If the column becomes the group's first, returns the previous first."""
        members = self._groups.setdefault(group, [])
        members.insert(position := bisect_left(members, -column), -column)
        return -members[-2] if 0 < position == len(members) - 1 else None

    def leave(self, group: int, column: int) -> int | None:
        """Removes a column from a group. If the column was the group's first, returns the new first."""
        members = self._groups[group]
        del members[position := bisect_left(members, -column)]
        if not members:
            del self._groups[group]
        return -members[-1] if 0 < position == len(members) else None

    def copy(self) -> "EquivalentNodes":
        copy = EquivalentNodes()
        copy._groups = {group: list(members) for group, members in self._groups.items()}
        return copy

    def is_first(self, group: int, column: int) -> bool:
        return self._groups[group][-1] == -column
