"""`orbit fleet serve` with handlers that do nothing: the most that any plane could do on this server set-up."""

import fleet.server.serve
from orbit_api.v1 import fleet_pb2 as pb
from orbit_cli.main import main


class EmptyService:
    def __init__(self, *_: object) -> None:
        pass

    async def Register(self, *_: object) -> pb.RegisterResponse:  # noqa: N802
        return pb.RegisterResponse()

    async def RecordConsumption(self, *_: object) -> pb.RecordConsumptionResponse:  # noqa: N802
        return pb.RecordConsumptionResponse()

    async def PlacementHint(self, *_: object) -> pb.PlacementHintResponse:  # noqa: N802
        return pb.PlacementHintResponse()


if __name__ == "__main__":
    fleet.server.serve.FleetService = EmptyService
    main()
