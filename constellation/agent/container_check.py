"""Checks at agent startup whether this machine can run images, so that a job is not the first to find out."""

import shutil
import tempfile
from pathlib import Path

from constellation.agent.drivers.driver import StartError
from constellation.agent.drivers.namespaces import IMAGE, Namespaces, make_stage
from constellation.agent.folder import remove_tree
from constellation.agent.host import Host
from orbit_api.disk.unpacking import Owner
from orbit_api.primitives.errors import InvalidInput, quoted


def program(name: str) -> str:
    if path := shutil.which(name):
        return str(Path(path).resolve())
    raise InvalidInput(f"needs skopeo and runc, and {name} is not on the PATH", "--images")


def parse_mount(text: str) -> str:
    """Parses HOST[:CONTAINER][:ro|:rw], and returns it with the defaults filled in."""
    paths, mode = (text[:-3], text[-2:]) if text.endswith((":ro", ":rw")) else (text, "rw")
    source, _, target = paths.partition(":")
    if not source.startswith("/") or not (target := target or source).startswith("/") or ":" in target:
        raise InvalidInput(f"{quoted(text)} must be HOST[:CONTAINER][:ro], with full paths", "--mount")
    if not Path(source).exists():
        raise InvalidInput(f"there is no {quoted(source)} on this machine", "--mount")
    if not target.strip("/"):
        raise InvalidInput("cannot take the place of the container's root", "--mount")
    return f"{source}:{target}:{mode}"


def check_namespaces(host: Host) -> None:
    folder, owner = Path(tempfile.mkdtemp(prefix="orbit-", dir=host.work_dir)), host.container_owner()
    try:
        (empty := folder / IMAGE).mkdir()
        make_stage(stage := folder / "stage", owner, {IMAGE: empty})
        Namespaces(owner, Owner(0, 0), stage, {IMAGE: empty}).close()
    except StartError as error:
        needs = "it needs Linux 5.12 or later, user namespaces, and a --work-dir on a local disk"
        raise InvalidInput(f"{error}; {needs}", "--images") from None
    finally:
        remove_tree(folder)
