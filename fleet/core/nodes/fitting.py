"""Whether all the parts of some work fit together. That can take long, so it is done in steps."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fleet.core.hint_request import HintRequest
from fleet.core.nodes.groups import NodeGroups
from fleet.core.steps import Steps
from orbit_api.model.hints import Need
from orbit_api.rules.search import orders_to_try

_SLACK_COUNTED = 1000  # Spare room is counted up to this multiple of a part's replicas.


class Shortage(NamedTuple):
    """The first part that does not fit, the free room that it had, and how many of its replicas fit in that room."""

    groups: NodeGroups
    part: Need
    room: int
    is_beside_others: bool = False


def arranged(groups: NodeGroups, request: HintRequest, *, grown: bool = False) -> Steps[Shortage | Sequence[Need]]:
    """Returns the parts in an order that fits, or a Shortage. Tries the given order, then the scheduler's search."""
    parts, suspect = request.parts, request.suspect
    if (room := groups.room_for(suspect, suspect.replicas, grown=grown)) < suspect.replicas:
        return Shortage(groups, suspect, room)
    if len(parts) == 1:
        return parts
    groups = groups.copy()  # The caller's groups may change during a pause.
    if (first := (yield from _shortage_in(groups, parts, grown))) is None:
        return parts
    slack = {}
    for part in parts:
        if (room := groups.room_for(part, _SLACK_COUNTED * part.replicas, grown=grown)) < part.replicas:
            request.suspect = part
            return Shortage(groups, part, room)
        slack[id(part)] = room / part.replicas
        yield
    if all(amount <= groups.in_total(name, grown=grown) for name, amount in request.total.items()):
        order = next(orders := orders_to_try(parts, lambda part: slack[id(part)]))
        with suppress(StopIteration):
            while shortage := (yield from _shortage_in(groups, order, grown)):
                order = orders.send(shortage.part)
            return order
    return first


def _shortage_in(whole: NodeGroups, order: Sequence[Need], grown: bool) -> Steps[Shortage | None]:
    groups = whole.copy()
    for position, part in enumerate(order):
        if (room := groups.room_for(part, part.replicas, grown=grown)) < part.replicas:
            return Shortage(groups, part, room, is_beside_others=position > 0)
        if position < len(order) - 1:
            groups.take(part, part.replicas, grown=grown)
            yield
    return None
