"""Puts an agent's orders together from its streams, and decides whose it obeys. It does no I/O."""

from dataclasses import replace

from orbit_api import features, wire
from orbit_api.errors import OrbitError
from orbit_api.model.agents import LedgerPosition, Order, Welcome
from orbit_api.v1 import agents_pb2 as pb


class OrderStream:
    """One Follow call. `orders` and `position` are those of the last list that was complete."""

    def __init__(self, ledger_id: str) -> None:
        self.orders: dict[str, Order] = {}
        self.position = LedgerPosition(ledger_id=ledger_id)
        self.lists = 0
        self._pages: list[Order] = []

    def take(self, message: pb.FollowResponse) -> bool:
        """Returns whether it completes a list."""
        self._pages += wire.decode_all(Order, message.orders, "orders")
        if message.more:
            return False
        if not message.only_changes:
            self.orders = {}
        for run_id in message.withdrawn:
            self.orders.pop(run_id, None)
        self.orders |= {order.run_id: order for order in self._pages}
        self._pages, self.lists = [], self.lists + 1
        if message.HasField("position"):
            self.position = wire.decode(LedgerPosition, message.position)
        else:
            self.position = LedgerPosition(ledger_id=self.position.ledger_id, epoch=message.epoch)
        return True


def advanced(obeyed: LedgerPosition, offered: LedgerPosition) -> LedgerPosition | None:
    """Where the agent stands once it obeys orders from `offered`. None if they are older than those it has.

    A leader that was frozen may wake, and send orders that its successor has long since replaced.
    """
    if offered.ledger_id != obeyed.ledger_id:
        return offered
    if not offered.term:  # The first release says only its epoch.
        return replace(obeyed, epoch=offered.epoch) if offered.epoch >= obeyed.epoch else None
    return offered if (offered.epoch, offered.index) >= (obeyed.epoch, obeyed.index) else None


def check_unasked(welcome: Welcome, obeyed: LedgerPosition) -> None:
    """For an agent that holds work. The first release does not check whose that is, and cannot prove a restore."""
    if obeyed.lineage and welcome.ledger_id != obeyed.ledger_id and features.LINEAGE.name not in welcome.features:
        raise OrbitError(
            f"this node holds work of ledger {obeyed.ledger_id}, and that is {welcome.ledger_id}. "
            "Serve from the right --data-dir or --etcd, or upgrade Orbit there"
        )
