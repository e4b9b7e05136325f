"""Gives a container its GPUs, from the Container Device Interface files that their vendor's tools write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from constellation.agent.drivers.driver import StartError
from constellation.agent.drivers.oci import Edits, Json, variables_in

DEFAULT_CDI_DIRS = ("/etc/cdi", "/var/run/cdi")
_KIND = "nvidia.com/gpu"  # Another vendor's devices have the same names.


def add_gpus(edits: Edits, names: Sequence[str], folders: Sequence[str]) -> None:
    """Adds the GPUs to a container's edits. Each name is a device's index or UUID. Raises StartError."""
    found: dict[str, tuple[Path, Json, Json]] = {}  # By device name. A later folder overrides an earlier one.
    faults = []  # Another vendor's file may be invalid, so these errors are reported only if a device is missing.
    for file in (each for folder in folders for each in sorted(Path(folder).glob("*"))):
        try:
            devices = _gpus_in(file) if file.suffix in (".json", ".yaml") else {}
            found |= {name: (file, *each) for name, each in devices.items()}
        except StartError as error:
            faults.append(str(error)[:200])
    if missing := [name for name in names if name not in found]:
        advice = "; ".join(faults[:2]) or "see `nvidia-ctk cdi generate` and `orbit node run --cdi-dir`"
        raise StartError(f"no CDI file in {' or '.join(folders)} has the GPU {missing[0]} ({advice})")
    shared = {file: common for file, common, _ in map(found.__getitem__, names)}
    for file, part in (*shared.items(), *((found[name][0], found[name][2]) for name in names)):
        try:
            _add(edits, part)
        except (KeyError, TypeError, AttributeError) as error:
            raise StartError(f"{file} is not a CDI file: {error!r}") from None


def _gpus_in(file: Path) -> dict[str, tuple[Json, Json]]:
    """Maps each GPU's name to the edits that all of the file's devices share, and the GPU's own edits."""
    try:
        spec: Any = yaml.safe_load(file.read_bytes())
        devices = spec["devices"] if spec["kind"] == _KIND else ()
        return {str(each["name"]): (spec.get("containerEdits") or {}, each["containerEdits"]) for each in devices}
    except (OSError, yaml.YAMLError, ValueError, RecursionError, KeyError, TypeError, AttributeError) as error:
        raise StartError(f"{file} is not a CDI file: {' '.join(str(error).split())}") from None


def _add(edits: Edits, part: Json) -> None:
    edits.env |= variables_in(part.get("env") or ())
    for node in part.get("deviceNodes") or ():  # Without privilege, a device can only be mounted.
        edits.bind(node.get("hostPath") or node["path"], node["path"], read_only=False)
    for mount in part.get("mounts") or ():
        where = {"destination": mount["containerPath"], "source": mount["hostPath"]}
        edits.mounts.append(where | {"type": mount.get("type") or "bind", "options": mount.get("options") or ["rbind"]})
    for hook in part.get("hooks") or ():
        edits.hooks.setdefault(hook["hookName"], []).append({k: v for k, v in hook.items() if k != "hookName"})
