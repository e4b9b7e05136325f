"""Servers that misbehave, on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from orbit_api.v1 import fleet_pb2 as pb
from orbit_api.v1.constellation_pb2_grpc import (
    ConstellationServicer,
    ConstellationStub,
    add_ConstellationServicer_to_server,
)
from orbit_api.v1.fleet_pb2_grpc import FleetPlaneServicer, add_FleetPlaneServicer_to_server


@contextmanager
def serving(service, address="127.0.0.1:0"):
    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.so_reuseport", 0)])
    add = (
        add_FleetPlaneServicer_to_server
        if isinstance(service, FleetPlaneServicer)
        else add_ConstellationServicer_to_server
    )
    add(service, server)
    port = server.add_insecure_port(address)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


class FailingPlane(FleetPlaneServicer):
    def __init__(self, code=grpc.StatusCode.INTERNAL):
        self._code = code

    def _fail(self, request, context):
        context.abort(self._code, "broken \x1b[2J")

    Register = RecordConsumption = PlacementHint = ListConstellations = GetConsumption = _fail


class LyingPlane(FleetPlaneServicer):
    """Takes every report, gives one answer to every question, and lists whoever it is told to."""

    def __init__(self, listed=(), **answer):
        self._answer = pb.PlacementHintResponse(**answer)
        self._listed = [
            {"summary": {"name": name, "address": address, "health": 1}, "health": 1} for name, address in listed
        ]

    def Register(self, request, context):
        return pb.RegisterResponse()

    def RecordConsumption(self, request, context):
        return pb.RecordConsumptionResponse()

    def PlacementHint(self, request, context):
        return self._answer

    def ListConstellations(self, request, context):
        return pb.ListConstellationsResponse(constellations=self._listed)


class LossyProxy(ConstellationServicer):
    """Passes calls on to a real Constellation, and loses the replies to the next few applies."""

    def __init__(self, address, replies_to_lose):
        self._real = ConstellationStub(grpc.insecure_channel(address))
        self.replies_to_lose = replies_to_lose
        self.request_ids = []

    def GetStatus(self, request, context):
        return self._real.GetStatus(request, timeout=30)

    def Apply(self, request, context):
        self.request_ids.append(request.proposals[0].request_id)
        reply = self._real.Apply(request, timeout=30)
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            context.abort(grpc.StatusCode.UNAVAILABLE, "lost")
        return reply
