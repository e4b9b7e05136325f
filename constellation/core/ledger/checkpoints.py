"""State that controllers have learnt from reports, stored so that it survives a restart. No client sees it."""

import json
import zlib
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A stored value. Saving empty `data` deletes the key. Keys start with the controller's prefix and a slash."""

    key: str
    data: bytes = b""

    @classmethod
    def of(cls, key: str, value: object) -> "Checkpoint":
        return cls(key, zlib.compress(json.dumps(value, separators=(",", ":")).encode()))

    def value(self) -> Any:
        return json.loads(zlib.decompress(self.data))
