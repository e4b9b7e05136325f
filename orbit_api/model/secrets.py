"""Secrets and ConfigMaps, and how a Payload names them. No message here quotes a value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.primitives.checks import check_id, check_inner_path, check_name, check_text
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import FrozenMap, Labels

WITHHELD = "withheld"
_KEY = re.compile(r"(?!\.\.?$)[\w.-]{1,253}", re.ASCII)  # As in Kubernetes. A key may be used as a file name.


class Contents(FrozenMap[bytes]):
    """Bytes by key. Text is taken as UTF-8."""

    __slots__ = ()
    is_quotable: ClassVar[bool] = False

    def __repr__(self) -> str:
        return f"Contents(keys={sorted(self)})"

    @classmethod
    def parse(cls, spelled: Mapping[str, Any]) -> Self:
        for key, value in spelled.items():
            if not _KEY.fullmatch(key):
                raise InvalidInput("has a key with other characters than letters, digits, '-', '_' and '.'")
            if not isinstance(value, str | bytes | None):
                raise InvalidInput("must be text", key)
        encoded = {k: v.encode(errors="surrogateescape") if isinstance(v, str) else v for k, v in spelled.items()}
        return cls({key: encoded[key] or b"" for key in sorted(encoded)})

    def blanked(self) -> "Contents":
        return Contents(dict.fromkeys(self, b""))


@dataclass(frozen=True, slots=True, kw_only=True)
class _Values:
    name: str
    team: str = DEFAULT_TEAM
    data: Contents = Contents()

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_name(self.team, "team")
        if not isinstance(self.data, Contents):
            object.__setattr__(self, "data", Contents.parse(self.data))


@dataclass(frozen=True, slots=True, kw_only=True)
class ConfigMap(_Values):
    """Values for a team's Payloads that need not be kept secret."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Secret(_Values):
    """Values that are given only to the nodes that run the team's capsules.

    The Constellation sets `sealed_by` to the id of the key that encrypts the values. When a client reads a Secret, the
    values are empty and `sealed_by` is "withheld".
    """

    sealed_by: str = ""

    def __post_init__(self) -> None:
        _Values.__post_init__(self)
        check_id(self.sealed_by, "sealed_by")


@dataclass(frozen=True, slots=True, kw_only=True)
class ValuesRef:
    """One key of a Secret or a ConfigMap or, with no `key`, all of them."""

    secret: str = ""
    config_map: str = ""
    key: str = ""
    optional: bool = False

    def __post_init__(self) -> None:
        if bool(self.secret) == bool(self.config_map):
            raise InvalidInput("must name a secret or a config_map, and not both")
        check_name(self.secret or self.config_map, "secret" if self.secret else "config_map")
        check_text(self.key, "key")

    def __str__(self) -> str:
        return f"Secret {self.secret}" if self.secret else f"ConfigMap {self.config_map}"


@dataclass(frozen=True, slots=True, kw_only=True)
class EnvSource(ValuesRef):
    """Sets environment variables. `name` is the variable's name (default: the key) or, with no key, a prefix."""

    name: str = ""

    def __post_init__(self) -> None:
        ValuesRef.__post_init__(self)
        check_text(self.name, "name")
        if "=" in self.name:
            raise InvalidInput(f"{quoted(self.name)} is not the name of a variable", "name")


@dataclass(frozen=True, slots=True, kw_only=True)
class Mount(ValuesRef):
    """Mounts one key as a file at `path`, or all keys as a folder. A relative `path` is in the scratch folder."""

    path: str

    def __post_init__(self) -> None:
        ValuesRef.__post_init__(self)
        check_inner_path(self.path.lstrip("/"), "path")
        if not self.path.strip("/.") and self.key:
            raise InvalidInput("must name a file", "path")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Provision:
    """What one Payload gets from Secrets and ConfigMaps. `files` are by path.

    `inherited` is the `data` of its Mission's private environment.
    """

    env: Labels = Labels()
    files: FrozenMap[bytes] = FrozenMap()
    inherited: bytes = b""
