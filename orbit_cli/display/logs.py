"""Shows the output of several capsules: what they have written, and then what they write."""

import queue
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from orbit_api.clients.constellation import ConstellationClient
from orbit_api.errors import LogUnavailable, OrbitError
from orbit_api.model.execution import LogPiece
from orbit_api.model.records import Capsule
from orbit_api.submission.follower import LogFollower
from orbit_cli.display.log_printer import Printer
from orbit_cli.display.output import note


class Reader:
    """`payload` is the only one to show, or "" for all."""

    def __init__(self, client: ConstellationClient, capsules: Sequence[Capsule], payload: str) -> None:
        self._payload = payload
        self._followers = {each: LogFollower(client, each.key, note) for each in capsules}
        self._printers = {each: Printer(f"[{each.name}] " if capsules[1:] else "") for each in capsules}

    def show_so_far(self, tail: int | None) -> list[str]:
        """Returns why each log that is missing could not be had."""
        missing = []
        for capsule, follower in self._followers.items():
            pieces = filter(self._is_wanted, follower.so_far(capsule))
            try:
                for piece in pieces if tail is None else _last_lines(pieces, tail):
                    self._printers[capsule].print(piece)
            except LogUnavailable as error:
                missing.append(f"{error} ({capsule.reason})" if capsule.reason else str(error))
            if "StartError" in capsule.reason:  # It has written nothing, and this is why.
                note(f"{capsule.name}: {capsule.reason}")
        return missing

    def follow(self) -> None:
        for capsule, piece in self._arrivals():
            if self._is_wanted(piece):
                self._printers[capsule].print(piece)
        if any(follower.is_cut_short for follower in self._followers.values()):
            raise OrbitError("the end of the log could not be read")

    def close(self) -> None:
        for printer in self._printers.values():
            printer.close()

    def _is_wanted(self, piece: LogPiece) -> bool:
        return self._payload in ("", piece.payload)

    def _arrivals(self) -> Iterator[tuple[Capsule, LogPiece]]:
        arrivals: queue.Queue[tuple[Capsule, LogPiece] | Exception | None] = queue.Queue(len(self._followers))

        def gather(capsule: Capsule) -> None:
            try:
                for piece in self._followers[capsule].pieces():
                    arrivals.put((capsule, piece))
                arrivals.put(None)
            except (OrbitError, ValueError) as error:  # The second is a channel that closed as the command ends.
                arrivals.put(error)

        for capsule in self._followers:
            threading.Thread(target=gather, args=[capsule], daemon=True).start()
        for _ in self._followers:
            while arrival := arrivals.get():
                if isinstance(arrival, Exception):
                    raise arrival
                yield arrival


def _last_lines(pieces: Iterable[LogPiece], count: int) -> Iterable[LogPiece]:
    lines: deque[LogPiece] = deque(maxlen=count)
    for piece in pieces:
        for line in piece.data.splitlines(keepends=True):
            unfinished = lines and lines[-1].stderr == piece.stderr and not lines[-1].data.endswith((b"\n", b"\r"))
            lines.append(replace(piece, data=lines.pop().data + line if unfinished else line))
    return lines
