"""Identifies the run and Payload that a process belongs to, even after the process has detached.

The mark is the process's limit on file locks. Linux has not enforced that limit since 2.4, and it is inherited through
fork, exec, a new session and a cleared environment. Anyone can read it, even for a process that has just ended.
"""

import hashlib
import re
import resource
from pathlib import Path
from typing import NamedTuple

from orbit_api.primitives import limits

_RLIMIT_LOCKS = 10
# With this ceiling, the chance that two of a thousand runs share a mark is about one in ten million.
_SAFE_CEILING = 2**48
_LIMIT = re.compile(rb"^Max file locks +\S+ +([0-9]+)", re.MULTILINE)


class Mark(NamedTuple):
    run: int
    position: int  # The Payload's index in its Module.

    @classmethod
    def of(cls, home: Path) -> "Mark":
        """Derives a mark from a run's scratch folder.

        Run ids can collide if a ledger and its restore share a machine.
        """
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
    """The bound on marks: the current hard limit, because a limit can only be lowered."""
    hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
    return 2**62 if hard == resource.RLIM_INFINITY else max(hard, limits.PAYLOADS)
