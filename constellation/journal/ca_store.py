"""The store through which a Constellation's processes share their own CA. It holds small values by name."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

from orbit_api.disk.atomic_write import save

# Name prefixes. Both are followed by the token's digest, and USE then by the key's fingerprint.
TOKEN, USE = "token.", "use."


class CaStore(Protocol):
    """The methods block, and raise OrbitError."""

    def names(self) -> list[str]: ...

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, value: bytes) -> None: ...

    def put_if_absent(self, name: str, value: bytes) -> None: ...

    def delete(self, name: str) -> None: ...


class FolderCaStore:
    """Only the process that holds the data directory's lock uses it."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "enrolment"

    def names(self) -> list[str]:
        return [each.name for each in self._folder.glob("[!.]*")]

    def get(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self._folder / name).read_bytes()
        return None

    def put(self, name: str, value: bytes) -> None:
        with suppress(OSError):  # If this fails, `save` reports the error.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save(self._folder / name, value, private=True)

    def put_if_absent(self, name: str, value: bytes) -> None:
        if self.get(name) is None:
            self.put(name, value)

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
