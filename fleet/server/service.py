"""The plane's gRPC service."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from google.protobuf.message import Message

from fleet.core.plane import Plane
from fleet.server.report_decoder import ReportDecoder
from fleet.server.turns import Turns
from orbit_api import wire
from orbit_api.model.hints import Question
from orbit_api.model.reports import Consumption, Member, Summary
from orbit_api.net.callers import Caller
from orbit_api.net.metrics import Gauge
from orbit_api.primitives import limits
from orbit_api.primitives.errors import at
from orbit_api.primitives.version import VERSION
from orbit_api.v1 import fleet_pb2 as pb

M = TypeVar("M", bound=Message)
SERVICE = pb.DESCRIPTOR.services_by_name["FleetPlane"]
_MOST_IN_SUMMARY = {"free_shapes": limits.SHAPES, "empty_shapes": limits.SHAPES}
_MOST_IN_CONSUMPTION = {"teams": limits.TEAMS, "arrivals": limits.ARRIVALS}


class FleetService:
    def __init__(self, plane: Plane, turns: Turns) -> None:
        self._plane = plane
        self._turns = turns
        self._hints: dict[tuple[str, ...], float] = {("hinted",): 0, ("no_room",): 0, ("over_budget",): 0}
        self._summaries = ReportDecoder(Summary, pb.Summary, plane.names, limits.SUMMARY_BYTES, _MOST_IN_SUMMARY)
        self._consumption = ReportDecoder(
            Consumption, pb.RecordConsumptionRequest, plane.names, limits.MESSAGE_BYTES, _MOST_IN_CONSUMPTION
        )

    def hint_counts(self) -> Gauge:
        return Gauge("orbit_hints_total", "Questions that were answered, by outcome.", self._hints, ("outcome",))

    async def Register(self, request: pb.RegisterRequest, _: Caller) -> pb.RegisterResponse:
        with at("summary"):
            summary = self._summaries.read(request.summary.name, request.summary)
        if request.HasField("consumption"):
            with at("consumption"):
                self._record(request.consumption)
        self._plane.register(summary, time.monotonic())
        return pb.RegisterResponse()

    async def RecordConsumption(self, request: pb.RecordConsumptionRequest, _: Caller) -> pb.RecordConsumptionResponse:
        self._record(request)
        return pb.RecordConsumptionResponse()

    async def PlacementHint(self, request: pb.PlacementHintRequest, _: Caller) -> pb.PlacementHintResponse:
        wire.check_bytes(request, limits.QUESTION_BYTES, "question")
        answer = await self._turns.run(self._plane.hint_in_steps(wire.decode(Question, request), time.monotonic()))
        self._hints["hinted" if answer.hint else "over_budget" if answer.over_budget else "no_room",] += 1
        return wire.encode(answer, pb.PlacementHintResponse)

    async def ListConstellations(
        self, request: pb.ListConstellationsRequest, _: Caller
    ) -> pb.ListConstellationsResponse:
        now_s = time.monotonic()
        members = self._plane.members(now_s, request.page_token)
        page, more = _first_page(map(_brief, members) if request.brief else members, pb.Member)
        return pb.ListConstellationsResponse(
            constellations=page,
            next_page_token=page[-1].summary.name if more else "",
            warming_up=self._plane.warming_up(now_s),
            version=VERSION,
            missing=self._plane.missing,
        )

    async def GetConsumption(self, request: pb.GetConsumptionRequest, _: Caller) -> pb.GetConsumptionResponse:
        teams = self._plane.consumption(time.monotonic(), request.team, request.page_token, with_idle=request.with_idle)
        page, more = _first_page(teams, pb.TeamConsumption)
        return pb.GetConsumptionResponse(teams=page, next_page_token=page[-1].team if more else "")

    def _record(self, message: pb.RecordConsumptionRequest) -> None:
        self._plane.record(self._consumption.read(message.constellation, message), time.monotonic())


def _first_page(values: Iterable[object], message_type: type[M]) -> tuple[list[M], bool]:
    """The page, and whether anything is left after it."""
    messages = (wire.encode(value, message_type) for value in values)
    page = next(wire.pages(messages), [])
    return page, next(messages, None) is not None


def _brief(member: Member) -> Member:
    details = ("free_shapes", "empty_shapes", "node_classes", "omitted_labels", "quotas", "settled_intents")
    left_out: dict[str, Any] = dict.fromkeys((*details, "pools", "limit_ranges"), ()) | {"label_table": b""}
    return replace(member, summary=replace(member.summary, **left_out))
