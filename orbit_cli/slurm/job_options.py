"""The options of sbatch, srun and salloc, and the reading of their values."""

import os
import re
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from orbit_api.model.job_options import unpack_variables
from orbit_api.primitives.errors import quoted
from orbit_api.rules.slurm_notation import parse_hosts
from orbit_cli.slurm.arguments import Given, listed
from orbit_cli.slurm.errors import BAD_OPTION, SlurmError

T = TypeVar("T")

OF_ALL = """
    A:account= b:begin= D:chdir= M:clusters= cluster>clusters= comment= C:constraint= cpus-per-gpu= c:cpus-per-task=
    d:dependency= m:distribution= x:exclude= exclusive? G:gpus= gpus-per-node= gpus-per-task= gres= H:hold J:job-name=
    mail-type= mail-user= mem= mem-per-cpu= mem-per-gpu= mincpus= F:nodefile= w:nodelist= N:nodes= n:ntasks=
    ntasks-per-gpu= ntasks-per-node= tasks-per-node>ntasks-per-node= O:overcommit p:partition= q:qos= Q:quiet signal=
    t:time= tmp= v:verbose wckey=
    acctg-freq= cores-per-socket= get-user-env? gpu-bind= gres-flags= hint= mem-bind= nice? ntasks-per-core=
    ntasks-per-socket= s:oversubscribe prefer= sockets-per-node= switches= threads-per-core= time-min= use-min-nodes
"""
REFUSED = """
    bb= bbf= cluster-constraint= container= contiguous S:core-spec= cpu-freq= deadline= delay-boot=
    B:extra-node-info= gid= gpu-freq= gpus-per-socket= L:licenses= mcs-label= network= k:no-kill?
    power= priority= profile= reboot reservation= spread-job thread-spec= uid= x11?
"""
_LIMITS = "AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"
# The values that Orbit accepts for these options. Either Slurm is free to ignore the option, or these values change
# nothing when each CPU is a socket.
_ONLY = {
    "cores-per-socket": "1",
    "cpu-bind": "((q|quiet|v|verbose|no|none|rank|cores?|threads?|sockets?|ldoms?)(,|$))+",
    "distribution": r"(\*|block|cyclic)(:(\*|block|cyclic|fcyclic)){0,2}(,nopack)?",
    "exclusive": "",
    "gpu-bind": "(verbose,)?(none|closest|single:1|per_task:[1-9][0-9]{0,2})",
    "gres-flags": "(disable|enforce)-binding",
    "hint": "(no)?multithread|(compute|memory)_bound",
    "mem-bind": "((q|quiet|v|verbose|no|none|local)(,|$))+",
    "mpi": "none|list",
    "nice": "0",
    "ntasks-per-core": "[1-9][0-9]*",
    "ntasks-per-socket": "[1-9][0-9]*",
    "propagate": f"((all|none|{'|'.join(_LIMITS)})(,|$))*",
    "sockets-per-node": "1",
    "threads-per-core": "1",
}
_RIVALS = ("mem", "mem-per-cpu", "mem-per-gpu"), ("requeue", "no-requeue"), ("exclusive", "oversubscribe")
# Slurm's variables for one job or step. A job that is submitted from inside another job must not inherit them.
_OF_ANOTHER_JOB = re.compile(
    rb"SLURMD_|SLURM_(JOB|ARRAY|STEP|TASK|N(ODE|TASKS|PROCS)|NNODES|CPUS|GPUS|MEM_PER|GTIDS|LOCALID|PROCID|RESTART|LAUNCH"
    rb"|OPEN_MODE|EXPORT_ENV|OVERCOMMIT|DISTRIBUTION|SUBMIT_)"
)


def merged(*layers: Given) -> Given:
    """Merges options. Each layer overrides earlier layers, including any options that conflict with its own."""
    given = Given()
    for layer in layers:
        if len(layer.keys() & set(_RIVALS[0])) > 1:
            raise SlurmError("--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
        for name, text in layer.items():
            given = {key: each for key, each in given.items() if not any({key, name} <= set(e) for e in _RIVALS)}
            given[name] = text
    for name in given.keys() & _ONLY.keys():
        if not re.fullmatch(_ONLY[name], given[name], re.IGNORECASE):
            raise SlurmError(f"Orbit cannot honour --{name}{'=' * bool(given[name])}{given[name][:100]}")
    return given


def value(given: Given, name: str, parse: Callable[[str], T]) -> T | None:
    """Parses an option's value, or returns None if it is not given. `parse` raises ValueError for a bad value."""
    try:
        return parse(given[name]) if name in given else None
    except (ValueError, OverflowError):
        raise SlurmError(f"Invalid --{name} specification: {quoted(given[name])}", BAD_OPTION) from None


def count(given: Given, name: str) -> int:
    """An option's positive integer value, or 0 if the option is not given."""
    if name in given and not re.fullmatch(r"0*[1-9][0-9]{0,8}", given[name].strip()):
        raise SlurmError(f'Invalid numeric value "{given[name][:100]}" for --{name}.')
    return int(given.get(name, 0))


def node_range(given: Given) -> tuple[int, int]:
    """The minimum and maximum of --nodes. Both are 0 if it is not given."""
    if "nodes" not in given:
        return 0, 0
    found = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", given["nodes"].strip())
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]):
        raise SlurmError(f"Node count specification invalid: {quoted(given['nodes'])}", 1 if found else BAD_OPTION)
    return int(found[1]), int(found[2] or found[1])


def own_environment() -> dict[bytes, bytes]:
    """The environment that this process started with, before Python and Orbit added variables."""
    try:
        return unpack_variables(Path("/proc/self/environ").read_bytes())
    except OSError:
        return dict(os.environb)


def exported(how: str, *, is_new_job: bool) -> dict[bytes, bytes]:
    """The variables that --export passes on. Slurm's own always go to a step."""
    own = own_environment()
    own = {name: each for name, each in own.items() if not (is_new_job and _OF_ANOTHER_JOB.match(name))}
    words = [each.strip() for each in re.findall(r"""(?:[^,'"]|'[^']*'|"[^"]*"|['"])+""", how)] or ["ALL"]
    passed = dict(own) if "ALL" in map(str.upper, words) else _of_a_login(own)
    for name, equals, text in (
        os.fsencode(e).partition(b"=") for e in words if e.upper() not in ("ALL", "NONE", "NIL")
    ):
        is_quoted = len(text) > 1 and text[:1] == text[-1:] and text[:1] in b"'\""
        if equals or name in own:
            passed[name] = (text[1:-1] if is_quoted else text) if equals else own[name]
    return passed


def own_limits(given: Given) -> dict[bytes, bytes]:
    """The soft limits that --propagate passes on, as the variables that an agent reads."""
    wanted = listed(given.get("propagate", "").upper()) or ["ALL"]
    soft = {each: resource.getrlimit(getattr(resource, f"RLIMIT_{each}"))[0] for each in _LIMITS}
    return {b"SLURM_RLIMIT_%s" % e.encode(): b"%d" % (soft[e] % 2**64) for e in _LIMITS if {e, "ALL"} & set(wanted)}


def _of_a_login(own: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """A minimal login environment. Its PATH includes this command's folder, so that the job can find srun."""
    kept = (b"HOME", b"USER", b"LOGNAME", b"SHELL")
    path = os.fsencode(Path(sys.argv[0]).absolute().parent) + b":/usr/local/bin:/usr/bin:/bin"
    return {name: each for name, each in own.items() if name in kept or name.startswith(b"SLURM")} | {b"PATH": path}


def hosts(given: Given, name: str) -> list[str]:
    """The hosts that an option names. A value with a slash, or --nodefile, names a file of hosts."""
    text = given.get(name, "")
    if name == "nodelist" and not text and "nodefile" in given:
        text = str(Path(given["nodefile"]).absolute())
    try:
        return list(dict.fromkeys(parse_hosts(Path(text).read_text(errors="replace") if "/" in text else text)))
    except OSError as error:
        raise SlurmError(f"--{name}: {text}: {error.strerror}") from None


def open_mode(given: Given) -> bool | None:
    """Whether --open-mode says to append, or None if it is not given."""
    if (mode := given.get("open-mode", "")[:1].lower()) not in ("a", "t") and "open-mode" in given:
        raise SlurmError(f"Invalid --open-mode specification: {quoted(given['open-mode'])}", BAD_OPTION)
    return mode == "a" if mode else None


def own_umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask
