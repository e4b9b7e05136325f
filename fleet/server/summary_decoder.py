"""Reads summaries. Shapes are most of that work, and most are as they were in the report before."""

from collections.abc import Collection, Sequence

from orbit_api import limits, wire
from orbit_api.checks import check_size
from orbit_api.errors import InvalidInput
from orbit_api.model.reports import Shape, Summary
from orbit_api.v1 import fleet_pb2 as pb

_ByBytes = dict[bytes, Shape]


class SummaryDecoder:
    """It keeps the last shapes of each Constellation that is in `members`."""

    def __init__(self, members: Collection[str]) -> None:
        self._members = members
        self._last: dict[str, _ByBytes] = {}

    def read(self, message: pb.Summary) -> Summary:
        wire.check_bytes(message, limits.SUMMARY_BYTES)
        if len(self._last) > 2 * len(self._members):
            self._last = {name: shapes for name, shapes in self._last.items() if name in self._members}
        last, now = self._last.get(message.name, {}), _ByBytes()
        free_shapes = _shapes(message.free_shapes, "free_shapes", last, now)
        empty_shapes = _shapes(message.empty_shapes, "empty_shapes", last, now)
        summary = wire.decode(Summary, message, free_shapes=free_shapes, empty_shapes=empty_shapes)
        self._last[summary.name] = now
        return summary


def _shapes(messages: Sequence[pb.Shape], field: str, last: _ByBytes, now: _ByBytes) -> tuple[Shape, ...]:
    check_size(messages, limits.SHAPES, field)
    shapes: list[Shape] = []
    try:
        for message in messages[:]:
            serialized = message.SerializeToString()
            shapes.append(now.setdefault(serialized, last.get(serialized) or wire.decode(Shape, message)))
    except InvalidInput as error:
        raise error.within(field, len(shapes)) from None
    return tuple(shapes)
