"""Checks on work that is about to be sent, whether it comes from flags, a file, an update or a program.

They are separate from each value's own validation, because work that was stored earlier must still load.
"""

from orbit_api.model.images import ImageRef
from orbit_api.model.mission import Mission, Module
from orbit_api.model.payload import Payload
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.primitives.limits import MIB
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.resources import MEMORY, Resources

SCRATCH = "/scratch"  # The capsule's scratch folder, as its containers see it.


def check_new_work(mission: Mission) -> None:
    """Raises InvalidInput if the Mission could not run as intended."""
    for position, module in enumerate(mission.modules):
        if module.payloads:
            with at("modules", position):
                _check_module(module)
    if mission.schedule and any(each.stdin for module in mission.modules for each in module.all_payloads):
        raise InvalidInput("cannot go with standard input", "schedule")
    if mission.movable and (mission.dependencies or mission.schedule):
        raise InvalidInput("cannot go with a dependency or a schedule, which stay where they are", "movable")


@bounded_cache(256)
def _check_module(module: Module) -> None:
    for field in ("init_payloads", "payloads"):
        for position, payload in enumerate(getattr(module, field)):
            with at(field, position):
                _check_payload(payload, module)
    if module.runs:
        _check_memory(module.limits)
    for path in (each for each in module.downloads if "*" in each):
        raise InvalidInput(f"{quoted(path)} has a wildcard; name each file, or their folder", "downloads")
    if module.warning and 0 < module.time_limit_s <= module.warning.before_s:
        raise InvalidInput(f"{module.warning.before_s:g}s before its time limit is before it has started", "warning")


def _check_payload(payload: Payload, module: Module) -> None:
    if payload.image:
        with at("image"):
            ImageRef.parse(payload.image)
    elif payload.args and not payload.command:
        raise InvalidInput("needs an image or a command", "args")
    elif any(each.path.startswith("/") for each in payload.mounts):
        raise InvalidInput("a full path needs an image; without one, give a path in the scratch folder", "mounts")
    if payload.command or payload.image:
        _check_memory(payload.limits)
    if payload.stdin and (module.array or module.distributed or module.max_restarts):
        raise InvalidInput("cannot go with an array, ranks or retries", "stdin")
    if payload.working_dir:
        _check_working_dir(payload, module)


def _check_working_dir(payload: Payload, module: Module) -> None:
    folder = payload.working_dir
    if not folder.startswith("/"):
        if not (payload.image or module.upload or module.init_payloads or payload.mounts):
            raise InvalidInput(f"{quoted(folder)} must be a full path on the node, or in an upload", "working_dir")
    elif (module.upload or module.downloads) and not (payload.image and f"{folder}/".startswith(f"{SCRATCH}/")):
        raise InvalidInput("cannot go with an upload or downloads, which are in the scratch folder", "working_dir")


def _check_memory(limits: Resources) -> None:
    if 0 < limits.get(MEMORY, 0) < MIB:
        raise InvalidInput(f"{limits[MEMORY]} is in bytes; write it like 512Mi or 4Gi", "limits", MEMORY)
