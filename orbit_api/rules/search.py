"""The order in which unlike parts of one piece of work are placed, which the scheduler and the plane share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

P = TypeVar("P")
_TRIES = 4
_MOST_PLACINGS = 256  # Over all tries but the first.


def first_to_fit(parts: Sequence[P], slack: Callable[[P], float], stuck_at: Callable[[Sequence[P]], P | None]) -> bool:
    """Tries the most constrained parts first, and then a few times more with the one that got stuck in front.

    `slack` is how many times over a part would fit alone. `stuck_at` places parts in an order, and gives the first
    that found no room, if any.
    """
    order = sorted(parts, key=slack) if len(parts) > 1 else parts
    for _ in range(min(_TRIES, 1 + _MOST_PLACINGS // max(len(parts), 1))):
        if (stuck := stuck_at(order)) is None:
            return True
        if stuck is order[0]:
            break
        order = [stuck, *(part for part in order if part is not stuck)]
    return False
