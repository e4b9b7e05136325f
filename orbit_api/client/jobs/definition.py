"""Makes the Mission that runs one command, for `orbit run` and `Jobs` alike."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from orbit_api.model.job_options import Allocation
from orbit_api.model.mission import Mission, Module, Restart, Spread
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.payload import Payload
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import CPU, MEMORY, Resources


def job_mission(
    payload: Payload, module: Mapping[str, Any], *, name: str, retries: int, ranks: int, **mission: Any
) -> Mission:
    """Builds a Mission that runs the Payload. `module` and `mission` are further fields.

    The memory limit defaults to the memory request. The CPU request defaults to one CPU, or one for each task, unless a
    LimitRange gives a default.
    """
    if not any(
        CPU in each for each in (payload.requests, payload.limits, module.get("requests", ()), module.get("limits", ()))
    ):
        allocation = module.get("allocation") or Allocation()
        cpus = (-(-allocation.tasks // (ranks or 1)) or 1) * (allocation.cpus_per_task or 1)
        payload = replace(payload, requests=Resources({CPU: cpus * 1000} | payload.requests), default_cpu=cpus == 1)
    limits = {MEMORY: payload.requests[MEMORY]} if MEMORY in payload.requests else {}
    payload = replace(payload, limits=Resources(limits | payload.limits), needs_image=bool(payload.image))
    fields: dict[str, Any] = {
        "payloads": (payload,),
        "restart": Restart.ON_FAILURE if retries else Restart.NEVER,
        "max_restarts": retries or None,
        "replicas": ranks or 1,
        "distributed": bool(ranks),
        **({"spread": (Spread(at_most=1),)} if ranks > 1 and module.get("allocation") else {}),
        **module,
        "node_selector": Labels({**module.get("node_selector", {}), AGENT_LABEL: "true"}),
    }
    name = name or _name_for(payload, is_one_of_many=bool(mission.get("job")))
    return Mission(name=name, modules=(Module(**fields),), gang=bool(ranks), **mission)


def _name_for(payload: Payload, *, is_one_of_many: bool) -> str:
    """Names a job after its script, as in `python train.py`, or else after its program or image.

    Jobs that programs submit by the thousand get a longer random suffix, so that names do not collide.
    """
    words = payload.command or payload.args or re.split("[:@]", payload.image.rpartition("/")[2])[:1]
    script = next((word for word in words[1:2] if re.fullmatch(r"[\w./-]+\.\w+", word)), words[0])
    stem = re.sub(r"[^a-z0-9]+", "-", PurePosixPath(script).stem.lower())[:40].strip("-")
    return f"{stem or 'run'}-{secrets.token_hex(5 if is_one_of_many else 3)}"
