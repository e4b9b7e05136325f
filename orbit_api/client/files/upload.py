"""A folder, packed to be sent to a Constellation."""

import os
import tempfile
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Self

from orbit_api.model.transfers import FilePart
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, TransferFailed


class Upload:
    """An archive of a folder, without `.git` and the files that git ignores. Close it after use.

    `digest` is the value for a Module's `upload`, and `left_out` describes the ignored files. `on_part` is called with
    each part's offset before the part is sent. `more` has further files, by path.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        on_part: Callable[[int], None] = lambda _: None,
        *,
        more: Mapping[str, bytes] | None = None,
    ) -> None:
        # Imported here, so that a client which uploads nothing starts sooner.
        from orbit_api.client.files.gitignore import GitIgnore
        from orbit_api.disk.packing import pack

        if not (folder := Path(folder)).is_dir():
            raise InvalidInput("is not a folder" if folder.exists() else "there is no such folder", source=str(folder))
        self.on_part, ignores = on_part, GitIgnore(folder)
        self._archive = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as this does)
        try:
            self.digest, self.size = pack(folder, ["."], self._archive, ignores, more)
            self.left_out = ignores.left_out()
        except (TransferFailed, OSError) as error:
            self._archive.raw.close()  # Skip flushing, since the buffered data might not fit on the disk either.
            cause = f"cannot be packed: {error.strerror or error}" if isinstance(error, OSError) else str(error)
            raise InvalidInput(cause, source=str(folder)) from None

    def part(self, offset: int) -> FilePart:
        self.on_part(offset)
        data = os.pread(self._archive.fileno(), limits.FILE_PART_BYTES, offset)
        return FilePart(digest=self.digest, size=self.size, offset=offset, data=data)

    def close(self) -> None:
        self._archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
