"""Decides when a sequence of images should be replaced by one whole image."""

from dataclasses import dataclass

from constellation.journal.image import Image
from orbit_api.primitives import limits

_IMAGE_BYTES = limits.KIB  # What an image costs to store and to read, however small it is.
_LEAST_BYTES = limits.MIB
_LEAST_DELETED = 2000


@dataclass
class Growth:
    """The size of the changes since the last whole image. A restart reads at most twice the live size.

    Deleted records are counted too. Similar records compress so well that a few bytes can take long to decode.
    """

    whole_bytes: int = 0
    whole_records: int = 0
    changes_bytes: int = 0
    deleted_records: int = 0

    def note(self, image: Image, size_bytes: int) -> None:
        if image.whole:
            self.start_from(image)
            self.whole_bytes = size_bytes
        else:
            self.changes_bytes += size_bytes + _IMAGE_BYTES
            self.deleted_records += sum(map(len, image.deleted.values()))

    def start_from(self, whole: Image) -> None:
        """Counts changes from this image on. Its size in bytes is not known until it has been encoded."""
        self.whole_records = sum(map(len, whole.tables.values()))
        self.changes_bytes = self.deleted_records = 0

    @property
    def is_due(self) -> bool:
        has_many_dead = self.deleted_records > max(self.whole_records, _LEAST_DELETED)
        return has_many_dead or self.changes_bytes > max(self.whole_bytes, _LEAST_BYTES)
