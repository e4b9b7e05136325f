"""The scripts that put a Mission's upload and job into a Slurm cluster."""

import shlex
from collections.abc import Sequence

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.archives import Uploadable
from orbit_api.client.slurm.adapter.records import encoded
from orbit_api.client.slurm.adapter.sbatch_script import BatchJob
from orbit_api.client.slurm.connection import COMMENT_PREFIX
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Proposal

NO_FOLDER, ALREADY_THERE = 3, 4
# Files that a dead client left in `incoming` are deleted after a day.
_STAGE = """umask 077
mkdir -p %(root)s/incoming && cd %(root)s/incoming || exit 1
find . -type f -mtime +0 -exec rm -f {} +
cat <&3 >%(token)s.part && [ "sha256:$(sha256sum <%(token)s.part | cut -c1-64)" = %(digest)s ] &&
    mv %(token)s.part %(token)s && exit
rm -f %(token)s.part
echo 'it did not arrive whole' >&2
exit 1
"""
_OPTIONS = """set -- %(options)s
if %(wants_gpu_partition)s; then
    found=$(sinfo --noheader --format='%%P %%a %%G' | awk '$2 == "up" && $3 ~ /gpu/ {print $1}' | sort -u)
    case $found in *'*'* | '') ;; *) set -- "$@" "--partition=$(echo $found | tr ' ' ,)" ;; esac
fi
"""
_SUBMIT = """
(umask 077; mkdir -p %(folder)s) && cd %(folder)s || exit %(no_folder)d
exec 9>>lock
flock -w 10 9 2>/dev/null
[ -s job ] || [ -L claim ] && exit %(already_there)d
if [ -e mission ]; then
    queue=$(squeue --me --all --noheader --format='%%k %%F') || exit 1
    printf '%%s\\n' "$queue" | sed -n 's/^%(comment)s //p' | head -n 1 >job
    [ -s job ] && exit %(already_there)d
fi
rm -f gate arrival
%(preparation)s &&
printf %%s %(batch)s >batch && printf %%s %(task)s >task && echo %(mission)s >mission || exit %(no_folder)d
srun=$(IFS=:; for each in $PATH; do  # The first that is not Orbit's own.
    [ -x "$each/srun" ] && ! grep -qs 'orbit slurm install' "$each/srun" && echo "$each/srun" && break
done)
printf '%%s\\0' "HOME=$HOME" "USER=$(id -un)" "LOGNAME=$(id -un)" "SHELL=$SHELL" "ORBIT_UMASK=$(umask)" \\
    "ORBIT_SRUN=$srun" PATH=/usr/local/bin:/usr/bin:/bin ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} \\
    >environment || exit %(no_folder)d
%(options)s
id=$(sbatch --parsable --export=ALL --export-file=environment "$@" batch 9>&-) || exit 1
echo "${id%%%%;*}" >job
"""


def stage_script(root: str, token: str, upload: Uploadable) -> str:
    """A script that reads the upload, and stores it under the token for `submit_script`."""
    return _STAGE % {"root": root, "token": token, "digest": upload.digest}


def trial_script(job: BatchJob) -> str:
    """A script that fails if Slurm would refuse the job."""
    return f'{_options(job, ())}sbatch --test-only "$@" --wrap true'


def submit_script(
    root: str, mission: Mission, proposal: Proposal, job: BatchJob, options: Sequence[str], token: str, arrival: str
) -> str:
    """`arrival` is the handover of a copy, or is empty."""
    steps = [f"mv ../incoming/{token} upload.tar"] * bool(mission.modules[0].upload)
    # Removing any old note means that a later note of this name proves that this copy was released.
    steps += [f"rm -f ../moved/{work_id(mission.key)} && echo {arrival} >arrival"] * bool(arrival)
    return _SUBMIT % {
        "folder": f"{root}/{work_id(mission.key)}",
        "comment": COMMENT_PREFIX + work_id(mission.key),
        "preparation": " && ".join(steps) or "true",
        "batch": shlex.quote(job.batch),
        "task": shlex.quote(job.task),
        "mission": encoded(proposal),
        "options": _options(job, options),
        "no_folder": NO_FOLDER,
        "already_there": ALREADY_THERE,
    }


def _options(job: BatchJob, more: Sequence[str]) -> str:
    wants = str(job.wants_gpu_partition).lower()
    return _OPTIONS % {"options": shlex.join([*job.options, *more]), "wants_gpu_partition": wants}
