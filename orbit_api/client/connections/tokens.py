"""An operator's calls about tokens."""

from datetime import timedelta

from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.v1 import enrolment_pb2 as pb


class TokensClient:
    def __init__(self, finder: LeaderFinder) -> None:
        self._finder = finder

    def create(
        self, role: str, name: str = "", *, user: str = "", valid_for: timedelta = timedelta(days=1), uses: int = 1
    ) -> str:
        """Creates a token and returns it. `uses=0` allows any number of uses."""
        request = pb.CreateTokenRequest(role=role, name=name, user=user, valid_for=valid_for, uses=uses)
        return str(self._finder.ask("CreateToken", request).token)

    def all(self) -> list[pb.TokenInfo]:
        return list(self._finder.ask("ListTokens", pb.ListTokensRequest()).tokens)

    def delete(self, token_id: str) -> None:
        self._finder.ask("DeleteToken", pb.DeleteTokenRequest(id=token_id))
