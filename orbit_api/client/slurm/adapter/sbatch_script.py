"""Converts a Mission to sbatch options and scripts. Users' text only ever appears in them as a quoted word."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.external import MISSION_TERMS, fields_beyond, not_carried
from orbit_api.client.slurm.adapter.task_script import VARIABLE, task_script
from orbit_api.client.slurm.connection import COMMENT_PREFIX
from orbit_api.model.indexes import spell_indexes
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission, Module, Restart
from orbit_api.model.node import AGENT_LABEL
from orbit_api.primitives import limits
from orbit_api.rules.constraints import HOSTNAME, Operator
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY
from orbit_api.rules.slurm_notation import FEATURE_PREFIX, PARTITION_PREFIX

_MISSION_FIELDS = (*MISSION_TERMS, "labels", "after", "after_any", "held", "gang", "deadline_s")
_MODULE_FIELDS = (
    *("name", "replicas", "payloads", "restart", "time_limit_s", "max_restarts", "array", "array_values"),
    *("requeue_if_lost", "upload", "downloads"),
    *("distributed", "attached", "node_name", "node_selector", "node_affinity", "tolerations", "gpu_models"),
)
_PAYLOAD_FIELDS = (
    "name",
    "requests",
    "limits",
    "command",
    "args",
    "env",
    "working_dir",
    "default_cpu",
    "image",
    "needs_image",
    "env_from",
    "mounts",
)
_WORD = re.compile(r"[\w.+-]+", re.ASCII)  # Slurm reads commas, colons, brackets and the like as syntax.

# If a lost reply has led to a second job, only one of the two gets the claim. A login shell then sets the site's and
# the user's environment. Slurm's own way to do that, --export=NONE, needs su, and holds the job if it is slow.
_BATCH = """#!/bin/sh
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}
%sln -sn "$job" claim 2>/dev/null
case $(readlink claim) in "$job") ;; moved:* | '') exit 1 ;; *) exit 0 ;; esac
export MASTER_ADDR="$SLURMD_NODENAME" MASTER_PORT=$((20000 + SLURM_JOB_ID %% 10000))
trap : TERM
"$(command -v bash || echo sh)" -l -c '
cd "$1" && umask "$2" && export PATH="$PATH:${3%%/*}" && unset ORBIT_UMASK ORBIT_SRUN && exec %s /bin/sh task
' sh "$PWD" "$ORBIT_UMASK" "$ORBIT_SRUN" || exit
[ -e "${SLURM_ARRAY_TASK_ID:-0}.run" ]  # A profile may have ended the shell before it ran the task.
"""
_GATE = '[ "$(readlink gate)" = released ] || exit 1\n'  # Someone may release a copy's hold by hand.
_SRUN = 'srun --quiet --kill-on-bad-exit --export=ALL --cpus-per-task="$SLURM_CPUS_PER_TASK"'


class BatchJob(NamedTuple):
    options: list[str]
    batch: str
    task: str
    wants_gpu_partition: bool


def batch_job(mission: Mission, *, is_copy: bool = False) -> BatchJob:
    """Raises Refused, naming everything that Slurm cannot do. A copy cannot start until its move releases it."""
    if left_out := list(_left_out(mission)):
        raise not_carried("Slurm", left_out)
    module = mission.modules[0]
    batch = _BATCH % (_GATE * is_copy, _SRUN if module.distributed else "")
    wants_gpu_partition = bool(module.envelope.requests.get(GPU)) and not _selected(module, PARTITION_PREFIX)
    return BatchJob(
        [*_options(mission, module), *["--hold"] * is_copy],
        batch,
        task_script(mission.team, module),
        wants_gpu_partition,
    )


def _left_out(mission: Mission) -> Iterator[str]:
    yield from fields_beyond(mission, _MISSION_FIELDS)
    module, *others = mission.modules
    yield from fields_beyond(module, _MODULE_FIELDS)
    for payload in module.payloads:
        yield from (name.replace("needs_", "") for name in fields_beyond(payload, _PAYLOAD_FIELDS))
    requests, most = module.envelope.requests, module.envelope.limits
    yield from (f"the resource {name}" for name in requests if name not in (CPU, MEMORY, GPU))
    yield from (
        f"a {name} limit other than its request" for name, amount in most.items() if amount != requests.get(name)
    )
    labels = _wanted_labels(module)
    known = (PARTITION_PREFIX, FEATURE_PREFIX)
    yield from (
        f"the node selector {key}" for key, is_plain in labels.items() if not (is_plain and key.startswith(known))
    )
    names = [*_selected(module, *known), *module.gpu_models, *filter(None, [_node_of(module)])]
    yield from (f"the name {name!r}" for name in names if not _WORD.fullmatch(name))
    mounts = [each for payload in module.payloads for each in payload.mounts]
    variables = [each.name or each.key for payload in module.payloads for each in payload.env_from if each.key]
    troubles = {
        "several Modules": others,
        "a service": not module.is_job,
        "work without one command": len(module.payloads) != 1
        or not (module.payloads[0].command or module.names_images),
        "a Secret's file outside the scratch folder, with no image": any(m.path[:1] == "/" for m in mounts)
        and not module.names_images,
        "a Secret's files in place of the scratch folder": any(not each.path.strip("/.") for each in mounts),
        "a colon or a comma in a Secret's path": any({":", ","} & set(each.path) for each in mounts),
        "a variable's name that no shell takes": not all(map(VARIABLE.fullmatch, variables)),
        "replicas that are neither an array nor distributed": module.replicas != 1
        and not (module.array or module.distributed),
        "a time limit that does not end before the deadline": 0 < mission.deadline_s <= module.time_limit_s,
        "retries without end": module.restart is Restart.ON_FAILURE and module.max_restarts is None,
        "retries of a distributed job": module.distributed and module.max_restarts,
        "a share of a GPU": requests.get(GPU, 0) % DEVICE_MILLI,
        "a choice of GPU models": module.gpu_models[1:],
        "a choice of node selectors": module.node_affinity[1:],
        "several partitions at once": _selected(module, PARTITION_PREFIX)[1:],
    }
    yield from filter(troubles.get, troubles)


def _wanted_labels(module: Module) -> dict[str, bool]:
    """Each label key that the Module selects on, and whether it only requires that a node has the label."""
    labels = {key: value == "true" for key, value in module.node_selector.items() if key not in (AGENT_LABEL, HOSTNAME)}
    requirements = (each for term in module.node_affinity for each in term.requirements)
    return labels | {each.key: each.operator is Operator.EXISTS for each in requirements}


def _selected(module: Module, *prefixes: str) -> list[str]:
    return [key.partition("/")[2] for key in _wanted_labels(module) if key.startswith(prefixes)]


def _node_of(module: Module) -> str:
    return module.node_name or module.node_selector.get(HOSTNAME, "")


def _options(mission: Mission, module: Module) -> Iterator[str]:
    requests = module.envelope.requests
    cpus, gpus = max(math.ceil(requests.get(CPU, 0) / 1000), 1), requests.get(GPU, 0) // DEVICE_MILLI
    devices = ":".join([*module.gpu_models, str(gpus)]) if gpus else ""
    values = {
        "job-name": mission.name,
        "comment": COMMENT_PREFIX + work_id(mission.key),
        "account": mission.team if mission.team != DEFAULT_TEAM else "",
        "ntasks": module.replicas if module.distributed else 1,
        "cpus-per-task": cpus,
        "mem-per-cpu": math.ceil(requests.get(MEMORY, 0) / cpus / limits.MIB),
        "gpus-per-task": devices * module.distributed,
        "gres": f"gpu:{devices}" if devices and not module.distributed else "",
        "time": math.ceil(module.time_limit_s / 60),
        "deadline": f"now+{max(math.ceil(mission.deadline_s), 90)}" if mission.deadline_s else "",
        "array": f"{spell_indexes(module.indexes)}%{module.replicas}" if module.array else "",
        "partition": "".join(_selected(module, PARTITION_PREFIX)),
        "constraint": "&".join(_selected(module, FEATURE_PREFIX)),
        "nodelist": _node_of(module),
        "output": "slurm.out",
        "open-mode": "append",
    }
    yield from (f"--{name}={value}" for name, value in values.items() if value)
    yield from ["--hold"] * mission.held + ["--requeue"] * module.requeue_if_lost
