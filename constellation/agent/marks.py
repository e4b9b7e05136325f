"""Tells which Payload of which run a process belongs to, wherever it has strayed.

The mark is a process's limit on file locks. Linux has not enforced that since 2.4, and hands it down through fork,
exec, a new session and a cleared environment alike. Anyone can read it, even of a process that has just ended.
"""

import hashlib
import re
import resource
from pathlib import Path
from typing import NamedTuple

from orbit_api.primitives import limits

_RLIMIT_LOCKS = 10
_SAFE_CEILING = 2**48  # Two of a thousand runs then share a mark about once in ten million times.
_LIMIT = re.compile(rb"^Max file locks +\S+ +([0-9]+)", re.MULTILINE)


class Mark(NamedTuple):
    run: int
    position: int  # The Payload's, in its Module.

    @classmethod
    def of(cls, home: Path) -> "Mark":
        """From a run's scratch folder. Its id would not do: a ledger and a restore of it may share a machine."""
        return cls(int.from_bytes(hashlib.sha256(bytes(home)).digest()) % (_ceiling() // limits.PAYLOADS), 0)

    @property
    def limit(self) -> int:
        return self.run * limits.PAYLOADS + self.position


def mark_on(pid: int) -> Mark | None:
    try:
        found = _LIMIT.search(Path(f"/proc/{pid}/limits").read_bytes())
    except OSError:
        return None
    return Mark(*divmod(int(found[1]), limits.PAYLOADS)) if found else None


def are_marks_scarce() -> bool:
    return _ceiling() < _SAFE_CEILING


def _ceiling() -> int:
    """A limit can only be lowered."""
    hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
    return 2**62 if hard == resource.RLIM_INFINITY else max(hard, limits.PAYLOADS)
