"""Shows the output of several capsules: first the output so far, and then new output."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from orbit_api.client.jobs.follow import Follower
from orbit_api.model.execution import LogPiece
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Module
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule
from orbit_api.primitives.errors import LogUnavailable, OrbitError
from orbit_cli.display.log_printer import Printer
from orbit_cli.display.output import note

_EXPLAIN_A_SHORT_LOG = (Reason.START_ERROR, Reason.ERR_IMAGE_PULL, Reason.UPLOAD_ERROR, Reason.CRASH_LOOP_BACK_OFF)


def prefix_for(module: Module, capsule: Capsule) -> str:
    """The prefix that shows which capsule a line came from."""
    return (
        f"[{'rank' if module.distributed else 'task'} {capsule.slot}] "
        if module.distributed or module.array
        else f"[{capsule.name}] "
    )


class Printers:
    """Keeps a Printer for each capsule, so that different capsules' lines are not mixed."""

    def __init__(self, prefix_of: Callable[[Capsule], str], *, has_terminal: bool = False) -> None:
        self._prefix_of = prefix_of
        self._has_terminal = has_terminal
        self._printers: dict[CapsuleKey, Printer] = {}

    def print(self, capsule: Capsule, piece: LogPiece) -> None:
        if capsule.key not in self._printers:
            self._printers[capsule.key] = Printer(self._prefix_of(capsule), has_terminal=self._has_terminal)
        self._printers[capsule.key].print(piece)

    def close(self) -> None:
        for printer in self._printers.values():
            printer.close()


class Reader:
    """`payload` is the only Payload to show, or "" for all. `skips_unstarted` ignores capsules that have no node."""

    def __init__(self, follower: Follower, payload: str, printers: Printers, *, skips_unstarted: bool) -> None:
        self._follower = follower
        self._payload = payload
        self._printers = printers
        self._skips_unstarted = skips_unstarted

    def show_so_far(self, lines: int | None) -> list[str]:
        """Prints each log so far, or only its last `lines`. Returns the reason for each log that is unavailable."""
        missing = []
        for tail in self._follower.all_tails:
            if not (capsule := tail.capsule).node and self._skips_unstarted:
                continue
            try:
                if not capsule.node:
                    raise LogUnavailable(
                        f"capsule {capsule.name} {'is Pending' if capsule.pending else 'never started'}"
                    )
                pieces = filter(self._is_wanted, tail.cursor.so_far(capsule))
                for piece in pieces if lines is None else _last_lines(pieces, lines):
                    self._printers.print(capsule, piece)
            except LogUnavailable as error:
                missing.append(f"{error} ({capsule.reason})" if capsule.reason else str(error))
            if capsule.reason_code in _EXPLAIN_A_SHORT_LOG or (capsule.execution and capsule.execution.has_warnings):
                note(f"{capsule.name}: {capsule.reason}")
        return missing

    def follow(self) -> None:
        for capsule, piece in self._follower.pieces():
            if self._is_wanted(piece):
                self._printers.print(capsule, piece)
        if self._follower.was_cut_short:
            raise OrbitError("the end of the log could not be read")

    def _is_wanted(self, piece: LogPiece) -> bool:
        return self._payload in ("", piece.payload)


def _last_lines(pieces: Iterable[LogPiece], count: int) -> Iterable[LogPiece]:
    lines: deque[LogPiece] = deque(maxlen=count)
    for piece in pieces:
        for line in piece.data.splitlines(keepends=True):
            unfinished = lines and lines[-1].stderr == piece.stderr and not lines[-1].data.endswith((b"\n", b"\r"))
            lines.append(replace(piece, data=lines.pop().data + line if unfinished else line))
    return lines
