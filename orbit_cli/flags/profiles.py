"""Saved defaults for a client's flags. A flag or variable that is given wins over them."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer
from platformdirs import user_config_path

from orbit_api.errors import InvalidInput, OrbitError, quoted
from orbit_api.files.atomic_write import save
from orbit_cli.flags import connect, options

FORMAT_VERSION = 1
FLAGS = ("fleet", "constellation", "certs", "team")


@dataclass
class Profiles:
    current: str = ""
    saved: dict[str, dict[str, str]] = field(default_factory=dict)

    @staticmethod
    def path() -> Path:
        return user_config_path("orbit") / "profiles.json"

    @classmethod
    def read(cls) -> "Profiles":
        path = cls.path()
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > FORMAT_VERSION:
                raise OrbitError(f"{path} was written by a newer Orbit")
            saved = content["profiles"].items()
            return cls(
                str(content["current"]), {name: {f: str(each[f]) for f in FLAGS if f in each} for name, each in saved}
            )
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InvalidInput(f"cannot be read ({error!r}); mend or delete it", source=str(path)) from None

    def write(self) -> None:
        try:
            self.path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise OrbitError(f"cannot make {self.path().parent}: {error.strerror}") from None
        content = {"format": FORMAT_VERSION, "current": self.current, "profiles": self.saved}
        save(self.path(), json.dumps(content, indent=2).encode(), private=True)

    def named(self, name: str) -> dict[str, str]:
        if name not in self.saved:
            raise InvalidInput(f"there is no profile {quoted(name)}; saved: {', '.join(self.saved) or 'none'}")
        return self.saved[name]


def _take_defaults(context: typer.Context, name: str) -> str:
    profiles = Profiles.read()
    if name or profiles.current:
        saved = profiles.named(name or profiles.current).items()
        context.default_map = {flag: [value] if flag in ("fleet", "constellation") else value for flag, value in saved}
    return name


_Profile = Annotated[
    str, typer.Option("--profile", is_eager=True, callback=_take_defaults, help="Saved addresses and certificates.")
]


def as_client(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command --certs and --profile."""

    @functools.wraps(command)
    def wrapped(*, certs: Path | None, profile: str, **arguments: Any) -> None:
        connect.use_certs(certs)
        command(**arguments)

    signature = inspect.signature(command)
    extras = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, default, annotation in (("certs", None, options.Certs), ("profile", "", _Profile))
    ]
    wrapped.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *extras])  # type: ignore[attr-defined]
    wrapped.__annotations__ = command.__annotations__ | {each.name: each.annotation for each in extras}
    return wrapped
