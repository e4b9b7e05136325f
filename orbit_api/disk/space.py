"""How much of a disk may still be filled."""

import shutil
from pathlib import Path
from typing import NamedTuple

from orbit_api.primitives.limits import MIB


class Reserve(NamedTuple):
    """The disk space to keep free: a share of the disk, so that small disks work, but at most `most_bytes`."""

    share: float
    most_bytes: int

    def on(self, path: Path) -> int:
        return min(int(_usage(path).total * self.share), self.most_bytes)

    def room_on(self, path: Path) -> int:
        """The free bytes beyond the reserve. Negative once part of the reserve is used."""
        return _usage(path).free - self.on(path)


# A server stops taking files before an agent on the same disk would stop a job.
FOR_THE_JOURNAL = Reserve(0.10, 4096 * MIB)
FOR_A_NODE = Reserve(0.05, 2048 * MIB)


def _usage(path: Path) -> "shutil._ntuple_diskusage":
    """The usage of the disk that holds `path`, which need not exist yet."""
    return shutil.disk_usage(next(each for each in (path, *path.absolute().parents) if each.exists()))
