"""Reads a file's text."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput

STANDARD_INPUT = Path("-")


def source_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 (or UTF-16) become U+FFFD, which readers refuse wherever it would matter."""
    try:
        too_large = path != STANDARD_INPUT and path.stat().st_size > limits.FILE_BYTES
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            data = b"" if too_large else file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput((error.strerror or str(error)).lower(), source=source_name(path)) from None
    if too_large or len(data) > limits.FILE_BYTES:
        raise InvalidInput(f"is larger than {limits.FILE_BYTES // limits.MIB} MiB", source=source_name(path))
    return data.decode(json.detect_encoding(data), errors="replace")
