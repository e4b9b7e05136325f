"""The names of container images."""

import re
from typing import NamedTuple

from orbit_api.primitives.errors import InvalidInput, quoted

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(?::[0-9]{1,5})?"
_REFERENCE = re.compile(
    rf"((?:{_HOST}/)?{_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?", re.ASCII
)


class ImageRef(NamedTuple):
    name: str
    tag: str = ""
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> "ImageRef":
        if not (found := _REFERENCE.fullmatch(text)):
            raise InvalidInput(f"{quoted(text)} is not the name of an image, such as python:3.12 or HOST/team/app:v1")
        return cls(*found.groups(""))

    @property
    def registry(self) -> str:
        """The registry's host. As in Docker, the first part of a name is a host only if it looks like one."""
        first, slash, _ = self.name.partition("/")
        return first if slash and (first == "localhost" or "." in first or ":" in first) else "docker.io"

    def __str__(self) -> str:
        """The full reference, including the registry, so that a machine's own registry search list has no effect."""
        name = self.name if self.name.startswith(f"{self.registry}/") else f"{self.registry}/{self.name}"
        return f"{name}@{self.digest}" if self.digest else f"{name}:{self.tag or 'latest'}"
