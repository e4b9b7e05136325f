"""The parts of the scheduler that a cycle works with."""

from typing import NamedTuple

from constellation.core.ledger.state import State
from constellation.core.scheduler.backlog import Backlog
from constellation.core.scheduler.placement.feasibility import Feasibility
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.placement.running import Running
from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.queue import Queue
from constellation.core.scheduler.queue.users import Users
from constellation.core.scheduler.reservations.backfilling import Reservations
from constellation.core.scheduler.shares import Shares


class Context(NamedTuple):
    state: State
    table: NodeTable
    feasibility: Feasibility
    running: Running
    shares: Shares
    users: Users
    order: Ranker
    queue: Queue
    reservations: Reservations
    backlog: Backlog
