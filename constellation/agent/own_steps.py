"""Answers a job's calls about its own steps on this node, so that they go on while the Constellation is down."""

from google.protobuf.message import DecodeError, Message

from constellation.agent.agent import Agent
from constellation.agent.answers import Answers
from orbit_api import wire
from orbit_api.model.control import Control
from orbit_api.model.transfers import Input
from orbit_api.primitives.errors import InvalidInput, LogUnavailable, TransferFailed
from orbit_api.v1 import agents_pb2, capsules_pb2, constellation_pb2, jobs_pb2


class OwnSteps:
    def __init__(self, agent: Agent, answers: Answers) -> None:
        self._agent = agent
        self._answers = answers

    async def answer(self, run_id: str, method: str, request: bytes) -> Message | None:
        """The reply to a call by the job with this run, or None if the call is for the Constellation."""
        try:
            if method == "/orbit.v1.Constellation/ReadLog":
                return await self._read_log(run_id, constellation_pb2.ReadLogRequest.FromString(request))
            if method == "/orbit.v1.Jobs/Control":
                return await self._control(run_id, jobs_pb2.ControlRequest.FromString(request))
            if method == "/orbit.v1.Capsules/WriteInput":
                return await self._write_input(run_id, capsules_pb2.WriteInputRequest.FromString(request))
        except DecodeError:
            raise InvalidInput("the request cannot be decoded") from None
        return None

    async def _read_log(self, run_id: str, request: constellation_pb2.ReadLogRequest) -> Message | None:
        if not request.session or not self._is_run(run_id, request):
            return None
        answer = await self._answers.log(
            agents_pb2.LogRequest(
                run_id=run_id,
                offset=request.offset,
                wait=request.wait,
                session=request.session,
                consumes=request.consumes,
            )
        )
        if answer.error:
            raise LogUnavailable(answer.error)
        return constellation_pb2.ReadLogResponse(chunk=answer.chunk)

    async def _control(self, run_id: str, request: jobs_pb2.ControlRequest) -> Message | None:
        if not self._is_run(run_id, request.capsule):
            return None
        wire.decode(Control, request.control)  # The keeper is sent only valid requests.
        reply = await self._ask(agents_pb2.RunRequest(run_id=run_id, control=request.control))
        return jobs_pb2.ControlResponse(result=reply.result)

    async def _write_input(self, run_id: str, request: capsules_pb2.WriteInputRequest) -> Message | None:
        if not self._is_run(run_id, request.capsule):
            return None
        wire.decode(Input, request.input)
        reply = await self._ask(agents_pb2.RunRequest(run_id=run_id, input=request.input))
        return capsules_pb2.WriteInputResponse(taken=reply.taken)

    async def _ask(self, request: agents_pb2.RunRequest) -> agents_pb2.ReplyRequest:
        request.id = 1  # The keeper's reply repeats the id. Without one it could be empty, which reads as no reply.
        if (reply := await self._answers.run(request)).error:
            raise (TransferFailed if reply.is_final else LogUnavailable)(reply.error)
        return reply

    def _is_run(self, run_id: str, ref: capsules_pb2.RunRef | constellation_pb2.ReadLogRequest) -> bool:
        if (found := self._agent.find(run_id)) is None:
            return False
        capsule = found.order.capsule
        return (ref.team, ref.mission, ref.module, ref.slot, ref.run) == (*capsule.key, capsule.run)
