"""The order in which unlike parts of one piece of work are placed, which the scheduler and the plane share."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import TypeVar

P = TypeVar("P")
_TRIES = 4
_MOST_PLACINGS = 256  # Over all tries but the first.


def orders_to_try(parts: Sequence[P], slack: Callable[[P], float]) -> Generator[Sequence[P], P, None]:
    """The most constrained parts first, and then a few times more with the one that got stuck in front.

    `slack` is how many times over a part would fit alone. Send in the first part of each order that found no room.
    """
    order = sorted(parts, key=slack) if len(parts) > 1 else parts
    for _ in range(min(_TRIES, 1 + _MOST_PLACINGS // max(len(parts), 1))):
        if (stuck := (yield order)) is order[0]:
            return
        order = [stuck, *(part for part in order if part is not stuck)]


def first_to_fit(parts: Sequence[P], slack: Callable[[P], float], stuck_at: Callable[[Sequence[P]], P | None]) -> bool:
    """`stuck_at` places parts in an order, and gives the first that found no room, if any."""
    order = next(orders := orders_to_try(parts, slack))
    with suppress(StopIteration):
        while (stuck := stuck_at(order)) is not None:
            order = orders.send(stuck)
        return True
    return False
