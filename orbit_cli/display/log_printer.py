"""Prints capsules' output."""

import codecs
import re
import sys

from orbit_api.model.execution import LogPiece
from orbit_cli.display.output import plain

_LONGEST_LINE = 64 * 1024
_HARMLESS = re.compile(r"(\x1b\[(?:[0-9;]{0,32}m|[0-2]?K)|[\n\r\t\b])")  # Colours, and redrawing the current line.


class Printer:
    """Writes a capsule's stdout and stderr to the same local streams: unchanged to a pipe, sanitized to a terminal.

    With `has_terminal`, the program was given its own terminal, and may control the local terminal.
    """

    def __init__(self, prefix: str = "", *, has_terminal: bool = False) -> None:
        self._has_terminal = has_terminal
        self._prefix = prefix.encode()
        self._partial = {False: b"", True: b""}
        self._decoders = {each: codecs.getincrementaldecoder("utf-8")("backslashreplace") for each in (False, True)}

    def print(self, piece: LogPiece) -> None:
        data = piece.data
        if self._prefix:
            *lines, rest = (self._partial[piece.stderr] + data).split(b"\n")
            if len(rest) > _LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            data, self._partial[piece.stderr] = b"".join(self._prefix + line + b"\n" for line in lines), rest
        stream = sys.stderr if piece.stderr else sys.stdout
        if stream.isatty() and not self._has_terminal:
            parts = _HARMLESS.split(self._decoders[piece.stderr].decode(data))
            data = "".join(part if position % 2 else plain(part) for position, part in enumerate(parts)).encode()
        stream.buffer.write(data)
        stream.buffer.flush()

    def close(self) -> None:
        for stderr, rest in self._partial.items():
            if rest:
                self.print(LogPiece(payload="", stderr=stderr, data=b"\n"))
