"""The order in which a piece of work's different parts are placed. The scheduler and the plane share it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import TypeVar

P = TypeVar("P")
_TRIES = 4
_MOST_PLACINGS = 256  # The total for all tries after the first.


def orders_to_try(parts: Sequence[P], slack: Callable[[P], float]) -> Generator[Sequence[P], P, None]:
    """Yields orders to try: the most constrained parts first, then a few more with the part that got stuck in front.

    `slack` is how many times a part would fit alone. After each order, send the generator the first part that did not
    fit.
    """
    order = sorted(parts, key=slack) if len(parts) > 1 else parts
    for _ in range(min(_TRIES, 1 + _MOST_PLACINGS // max(len(parts), 1))):
        if (stuck := (yield order)) is order[0]:
            return
        order = [stuck, *(part for part in order if part is not stuck)]


def first_to_fit(parts: Sequence[P], slack: Callable[[P], float], stuck_at: Callable[[Sequence[P]], P | None]) -> bool:
    """Whether any order fits. `stuck_at` places parts in an order, and returns the first that did not fit, if any."""
    order = next(orders := orders_to_try(parts, slack))
    with suppress(StopIteration):
        while (stuck := stuck_at(order)) is not None:
            order = orders.send(stuck)
        return True
    return False
