"""Reads a pod's logs in parts. Kubernetes has no offsets, so a reader's place is the time of its last line."""

from typing import NamedTuple

from orbit_api.client.kubernetes.adapter.api import PODS, Api
from orbit_api.client.kubernetes.adapter.pod_files import FAULTS
from orbit_api.client.kubernetes.connection.api_server import Request
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.execution import LogPiece
from orbit_api.model.proposals import Refused
from orbit_api.primitives import limits
from orbit_api.primitives.errors import LogUnavailable, Unreachable

PART_BYTES = limits.MIB


class Place(NamedTuple):
    """A line's timestamp, and how many lines with that timestamp have been read."""

    time: bytes = b""
    lines: int = 0


def read_after(api: Api, pod: Json, places: dict[str, Place]) -> list[LogPiece]:
    """Reads each started container's new output, and advances `places`. Kubernetes merges stdout and stderr."""
    status, pieces = pod.get("status", {}), []
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        is_waiting = "waiting" in container.get("state", {}) and not container.get("restartCount")
        if is_waiting or container["name"] in FAULTS:
            continue
        lines = _NewLines(places.get(name := container["name"], Place()))
        params = {"container": name, "timestamps": "true"}
        params |= {"sinceTime": lines.place.time[:19].decode() + "Z"} if lines.place.time else {}
        try:
            api.read(Request("GET", f"{PODS.path_of(pod)}/log", params), lines.take)
        except (Refused, Unreachable) as error:
            raise LogUnavailable(f"the log of pod {pod['metadata']['name']} cannot be read: {error}") from None
        data, places[name] = lines.finish(), lines.place
        pieces += [LogPiece(payload=name, stderr=False, data=data)] * bool(data)
    return pieces


class _NewLines:
    def __init__(self, place: Place) -> None:
        self.place = place
        self._to_skip = place.lines
        self._data = bytearray()
        self._rest = b""

    def take(self, data: bytes) -> bool:
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            self._add(line + b"\n")
        return len(self._data) < PART_BYTES

    def finish(self) -> bytes:
        if self._rest and len(self._data) < PART_BYTES:
            self._add(self._rest)
        return bytes(self._data)

    def _add(self, line: bytes) -> None:
        """Adds a line unless it was already read. Timestamps sort as text, but may be a little out of order."""
        time, _, text = line.partition(b" ")
        if self._to_skip and time <= self.place.time:
            self._to_skip -= time == self.place.time
            return
        self._to_skip = 0
        self._data += text
        self.place = Place(time, self.place.lines + 1 if time == self.place.time else 1)
