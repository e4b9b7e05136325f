"""Encodes a whole image in a thread of its own. That can take seconds, for which no write should wait."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import takewhile

from constellation.journal.image import Image


class Compaction:
    """The image as it is now, which is to replace the stored images up to `position`."""

    def __init__(self, image: Image, position: int, *, drops_secrets: bool = False) -> None:
        self.position, self.drops_secrets = position, drops_secrets
        self._is_wanted = True
        thread = ThreadPoolExecutor(1, "compaction")
        self._data = thread.submit(self._joined, image.parts())
        thread.shutdown(wait=False)

    def data(self, patience_s: float | None) -> bytes | None:
        """Returns the encoded image, or None if it is not ready in time."""
        return self._data.result() if wait([self._data], patience_s).done else None

    def abandon(self) -> None:
        """Lets the thread end early. Do not call `data` afterwards."""
        self._is_wanted = False

    def _joined(self, parts: Iterator[bytes]) -> bytes:
        return b"".join(takewhile(lambda _: self._is_wanted, parts))
