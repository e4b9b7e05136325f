"""Assembles an agent's orders from its streams, and decides which leader's orders to obey. It does no I/O."""

from orbit_api import wire
from orbit_api.model.agents import LedgerPosition, Order
from orbit_api.primitives import limits
from orbit_api.v1 import agents_pb2 as pb


class OrderStream:
    """One Follow call. `orders` and `position` are those of the last list that was complete."""

    def __init__(self) -> None:
        self.orders: dict[str, Order] = {}
        self.position = LedgerPosition()
        self.lists = 0
        self._pages: list[Order] = []

    def take(self, message: pb.FollowResponse) -> bool:
        """Adds a message, and returns whether it completes a list of orders."""
        self._pages += wire.decode_all(Order, message.orders, "orders")
        if message.more:
            return False
        if not message.only_changes:
            self.orders = {}
        for run_id in message.withdrawn:
            self.orders.pop(run_id, None)
        self.orders |= {order.run_id: order for order in self._pages}
        self._pages, self.lists = [], self.lists + 1
        self.position = wire.decode(LedgerPosition, message.position)
        return True


def supersedes(offered: LedgerPosition, obeyed: LedgerPosition) -> bool:
    """Whether orders from `offered` are no older than those that the agent has.

    A leader that was frozen may wake, and send orders that its successor has long since replaced. A journal that
    was put back from a snapshot has a later epoch, and would order again what has since been stopped.
    """
    if offered.ledger_id != obeyed.ledger_id:
        return True
    went_back = offered.lineage and offered.index < obeyed.index
    return not went_back and (offered.epoch, offered.index) >= (obeyed.epoch, obeyed.index)


def left_after(
    offered: LedgerPosition, obeyed: LedgerPosition, left: tuple[LedgerPosition, ...]
) -> tuple[LedgerPosition, ...]:
    """The agent's last position in each other lineage once it obeys `offered`, with the most recent first.

    An idle agent joins any ledger, even one that is served by mistake. If an old snapshot of the right ledger is served
    next, only the position that the agent left there shows that some of its jobs have already run.
    """
    others = (each for each in (obeyed, *left) if each.lineage not in ("", offered.lineage))
    return tuple(others)[: limits.LINEAGES_LEFT]
