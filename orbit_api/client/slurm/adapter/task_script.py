"""The script that runs one task of a Mission: its files, Secrets and image, and then its command."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from orbit_api.client.slurm.adapter.values import folder_of
from orbit_api.model.images import ImageRef
from orbit_api.model.mission import Module
from orbit_api.model.new_work import SCRATCH
from orbit_api.model.payload import Payload
from orbit_api.model.reasons import Reason
from orbit_api.model.secrets import ValuesRef
from orbit_api.rules.resources import GPU

VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
FAULTS = Reason.UPLOAD_ERROR, Reason.ERR_IMAGE_PULL, Reason.MISSING_SECRET
_PASSED_INTO_IMAGES = "JOB_COMPLETION_INDEX RANK WORLD_SIZE LOCAL_RANK MASTER_ADDR MASTER_PORT CUDA_VISIBLE_DEVICES"
_TASK = """task=%(index)s job=$PWD
mkdir -p "$task"
echo "$SLURMD_NODENAME $(date +%%s)" >"$task.run"
finish() { %(tidy)s echo "$1 $(date +%%s) $2" >>"$task.run"; exit $1; }
%(prepare)s
stopped= tries=0
trap stopped=stopped TERM
while
    (%(variables)s cd -- %(folder)s || exit 126; exec env -- %(words)s) >>"$task.out" 2>>"$task.err"
    code=$?
    [ $code != 0 ] && [ -z "$stopped" ] && [ $((tries += 1)) -le %(retries)d ]
do :; done
finish $code $stopped
"""
_FAIL = """fail() { finish 125 "$1 $(printf %s "$2" | tail -n 2 | tr '\\n' ' ' | cut -c1-400)"; }"""
_UNPACK = f"""[ -e "$task.unpacked" ] || {{
    said=$(tar -xmpof upload.tar -C "$task" 2>&1) && : >"$task.unpacked" || fail {Reason.UPLOAD_ERROR} "$said"
}}"""
# All tasks run the image that the first one pulled. Apptainer does not heed an image's working directory.
_PULL = f"""command -v apptainer >/dev/null || fail {Reason.ERR_IMAGE_PULL} "node $SLURMD_NODENAME has no apptainer"
said=$({{
    flock 9 2>/dev/null
    [ -s image.sif ] || {{ apptainer --silent pull --force "$task.sif" %s && mv "$task.sif" image.sif; }}
}} 2>&1 9>>image.lock) || fail {Reason.ERR_IMAGE_PULL} "$said"
workdir=$(for id in 2 3; do apptainer sif dump $id image.sif; done 2>/dev/null |
    sed -n 's/.*"WorkingDir":"\\([^"]*\\)".*/\\1/p')
for name in {_PASSED_INTO_IMAGES}; do
    if passed=$(printenv $name); then export "APPTAINERENV_$name=$passed"; fi
done"""
# The x preserves trailing newlines in a value. A key that is not a valid variable name is skipped.
_EXPORT = """put() {
    case $1 in '' | [0-9]* | *[!A-Za-z0-9_]*) ;; *) held=$(cat "$2"; echo x); export "%s$1=${held%%x}" ;; esac
}"""


def task_script(team: str, module: Module) -> str:
    payload = module.payloads[0]
    steps = list(_preparation(team, module, payload))
    links = [f'"$task"/{shlex.quote(each.path)}' for each in payload.mounts if each.path[:1] != "/"]
    spent = [*links, '"$task.values"'] * bool(payload.mounts) + ["image.sif"] * bool(
        payload.image and module.replicas == 1 and not module.array
    )
    return _TASK % {
        "index": "$SLURM_PROCID" if module.distributed else "$SLURM_ARRAY_TASK_ID" if module.array else "0",
        "tidy": f"rm -rf {' '.join(spent)};" if spent else "",
        "prepare": "\n".join([_FAIL, *steps]),
        "variables": "".join(f"{each}; " for each in _variables(team, payload)),
        "folder": "." if payload.image else shlex.quote(payload.working_dir) if payload.working_dir else '"./$task"',
        "words": " ".join(_words(module, payload)) + ' "$value"' * bool(module.array_values),
        "retries": module.max_restarts or 0,
    }


def _preparation(team: str, module: Module, payload: Payload) -> Iterator[str]:
    if module.array:
        yield "export JOB_COMPLETION_INDEX=$task"
    if module.distributed:
        yield "export RANK=$task WORLD_SIZE=$SLURM_NTASKS LOCAL_RANK=0"  # Each rank sees only its own GPUs.
    if module.array_values:
        cases = "".join(f"{index}) value={shlex.quote(word)};;\n" for index, word in enumerate(module.array_values))
        yield f"case $task in\n{cases}esac"
    if module.upload:
        yield _UNPACK
    for ref in (each for each in (*payload.env_from, *payload.mounts) if not each.optional):
        lacks = shlex.quote(f"{ref} is not there{f', or has no key {ref.key}' * bool(ref.key)}")
        yield f"[ -e {_stored(team, ref)} ] || fail {Reason.MISSING_SECRET} {lacks}"
    yield from _mounts(team, payload)
    if payload.env_from:
        yield _EXPORT % ("APPTAINERENV_" * bool(payload.image))
    if payload.image:
        yield _PULL % shlex.quote(f"docker://{ImageRef.parse(payload.image)}")


def _mounts(team: str, payload: Payload) -> Iterator[str]:
    """Lines that link to the stored files, so that no copy of a Secret is left behind. "$@" gets Apptainer's flags."""
    for number, mount in enumerate(payload.mounts):
        link, inside = f'"$job/$task.values/{number}"', mount.path if mount.path[:1] == "/" else f"/run/orbit/{number}"
        steps = [f'mkdir -p "$task.values" && ln -sfn {_stored(team, mount)} {link}']
        if payload.image:
            steps.append(f'set -- "$@" --bind "./$task.values/{number}":{shlex.quote(inside)}:ro')
        if mount.path[:1] != "/":
            place = f'"$task"/{shlex.quote(posixpath.normpath(mount.path))}'
            steps.append(
                f'mkdir -p "$(dirname {place})" && rm -rf {place} && ln -s {inside if payload.image else link} {place}'
            )
        yield f"if [ -e {_stored(team, mount)} ]; then {'; '.join(steps)}; fi"


def _variables(team: str, payload: Payload) -> Iterator[str]:
    """Lines that export variables from Secrets and ConfigMaps, so that no value appears in a command line."""
    for source in payload.env_from:
        stored = _stored(team, source)
        if source.key:
            yield f"[ ! -e {stored} ] || put {shlex.quote(source.name or source.key)} {stored}"
        else:
            yield f'for file in {stored}/*; do put {shlex.quote(source.name)}"${{file##*/}}" "$file"; done'


def _words(module: Module, payload: Payload) -> Iterator[str]:
    """The arguments for `env`.

    A command is run through `sh`, since `env` would take a first word with = for a variable.
    """
    prefix = "APPTAINERENV_" * bool(payload.image)
    yield from (shlex.quote(f"{prefix}{name}={value}") for name, value in payload.env.items())
    if not payload.image:
        yield """sh -c 'exec "$@"' sh"""
    else:
        has_scratch = module.upload or module.downloads or any(each.path[:1] != "/" for each in payload.mounts)
        folder = (
            shlex.quote(payload.working_dir or SCRATCH) if payload.working_dir or has_scratch else '"${workdir:-/}"'
        )
        yield f"apptainer --silent {'exec' if payload.command else 'run'}"
        yield "--cleanenv --no-eval --no-umask --writable-tmpfs --no-mount home,cwd" + " --nv" * bool(
            module.envelope.requests.get(GPU)
        )
        yield f'--bind "./$task:{SCRATCH}" "$@" --pwd {folder} image.sif'
    yield from map(shlex.quote, (*payload.command, *payload.args))


def _stored(team: str, ref: ValuesRef) -> str:
    return f'"${{job%/*}}"/{folder_of(team, ref)}/data' + f"/{shlex.quote(ref.key)}" * bool(ref.key)
