"""Decides when a sequence of images should be replaced by one whole image."""

from dataclasses import dataclass

from constellation.journal.image import Image
from orbit_api.primitives import limits

_IMAGE_BYTES = limits.KIB  # What an image costs to store and to read, however small it is.
_LEAST_BYTES = limits.MIB


@dataclass
class Growth:
    """The size of the changes since the last whole image. A restart reads at most twice the live size."""

    whole_bytes: int = 0
    changes_bytes: int = 0

    def note(self, image: Image, size_bytes: int) -> None:
        if image.whole:
            self.whole_bytes, self.changes_bytes = size_bytes, 0
        else:
            self.changes_bytes += size_bytes + _IMAGE_BYTES

    @property
    def is_due(self) -> bool:
        return self.changes_bytes > max(self.whole_bytes, _LEAST_BYTES)
