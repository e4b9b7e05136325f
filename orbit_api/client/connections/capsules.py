"""The client of one Constellation's files, input and sessions."""

import secrets
import time
from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import IO, Any

from google.protobuf.message import Message

from orbit_api import wire
from orbit_api.client.connections.archives import Uploadable, unpack_download
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.records import Capsule
from orbit_api.model.transfers import Copy, FilePart, Input, Session
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import LogUnavailable, Overloaded, Unreachable
from orbit_api.v1 import capsules_pb2 as pb

_PART_TIMEOUT_S = 120.0  # The last part of a large file waits for the whole to be checked.
_BUSY_PAUSE_S = 0.1


class CapsuleClient:
    """Available as `ConstellationClient.capsules`. A transfer survives an outage shorter than the client's timeout.

    Methods raise TransferFailed for permanent failures, and LogUnavailable or Unreachable for temporary ones.
    """

    def __init__(self, finder: LeaderFinder) -> None:
        self._finder = finder

    def upload(self, upload: Uploadable, *, team: str = DEFAULT_TEAM) -> int:
        """Uploads a folder and returns how many bytes were sent, which is 0 if the Constellation already has it."""
        part, sent_bytes = FilePart(digest=upload.digest, size=upload.size), 0
        while True:
            stored = self._patiently("Upload", pb.UploadRequest(team=team, part=wire.encode(part, pb.FilePart))).stored
            if stored >= upload.size:
                return sent_bytes
            time.sleep(
                _BUSY_PAUSE_S if part.data and stored == part.offset else 0
            )  # Another sender's upload is being verified.
            part = upload.part(stored)
            sent_bytes += len(part.data)

    def download(
        self, capsule: Capsule, places: dict[str, str], folder: str | PathLike[str] = ".", *, from_node: bool = False
    ) -> list[str]:
        """Downloads each path that is a key of `places` to its value, under `folder`. Returns the missing paths.

        The files come from the `downloads` that the Constellation keeps or, with `from_node`, from the node as they are
        now.
        """
        return unpack_download(partial(self._fetch, capsule, list(places) if from_node else ()), places, folder)

    def exec(self, capsule: Capsule, session: Session) -> None:
        """Starts a session. Call `read_log` with the session's id for its output and, at the end, its exit code."""
        self._patiently("Exec", pb.ExecRequest(capsule=run_ref(capsule), session=wire.encode(session, pb.Session)))

    def write_input(self, capsule: Capsule, sent: Input) -> int:
        """Returns the total number of bytes accepted so far, which is the offset for the next write."""
        request = pb.WriteInputRequest(capsule=run_ref(capsule), input=wire.encode(sent, pb.Input))
        taken: int = self._finder.ask("WriteInput", request, self._finder.timeout_s + limits.LOG_WAIT_S).taken
        return taken

    def _fetch(self, capsule: Capsule, paths_on_node: Sequence[str], archive: IO[bytes]) -> None:
        copy = (
            wire.encode(Copy(id=secrets.token_hex(16), paths=tuple(paths_on_node)), pb.Copy) if paths_on_node else None
        )
        while True:
            request = pb.DownloadRequest(capsule=run_ref(capsule), copy=copy, offset=archive.tell())
            part = wire.decode(FilePart, self._patiently("Download", request).part)
            archive.write(part.data)
            if part.size and (archive.tell() >= part.size or not part.data):
                return

    def _patiently(self, method: str, request: Message) -> Any:
        backoff, give_up_s = Backoff(0.05, 1.0), time.monotonic() + self._finder.timeout_s
        while True:
            try:
                return self._finder.ask(method, request, _PART_TIMEOUT_S)
            except (Unreachable, LogUnavailable, Overloaded):
                if time.monotonic() > give_up_s:
                    raise
            time.sleep(backoff.next_s())


def run_ref(capsule: Capsule) -> pb.RunRef:
    return pb.RunRef(**capsule.key._asdict(), run=capsule.run, node=capsule.node)
