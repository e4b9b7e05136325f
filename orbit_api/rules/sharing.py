"""How teams share a store or a pool, so that none can use it up."""

_TIMES_WHAT_IS_LEFT = 4


def most_more(held: int, free: int) -> int:
    """How much more a team may take. It may hold four times what it leaves free, so four fifths if it is alone."""
    return max((_TIMES_WHAT_IS_LEFT * free - held) // (_TIMES_WHAT_IS_LEFT + 1), 0)
