"""The file in which a user's profiles are saved."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_config_path

from orbit_api.disk.atomic_write import save
from orbit_api.primitives.errors import InvalidInput, OrbitError, quoted

FORMAT_VERSION = 1
FLAGS = (
    "fleet",
    "constellation",
    "certs",
    "team",
    "kube_context",
    "kubeconfig",
    "slurm",
    "files_store",
    "default_image",
    "files_image",
)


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
