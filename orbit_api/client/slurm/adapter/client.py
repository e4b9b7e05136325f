"""The client of one Slurm cluster."""

import base64
import math
import re
import shlex
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.external import ApplyTerms, ExternalClient, NoAccess, not_carried
from orbit_api.client.slurm import queue
from orbit_api.client.slurm.adapter.records import (
    QUEUE_COMMAND,
    QueueRow,
    Record,
    accounted_command,
    accounted_rows,
    encoded,
    queue_rows,
    records_in,
)
from orbit_api.client.slurm.adapter.sbatch_script import batch_job
from orbit_api.client.slurm.connection import COMMENT_PREFIX, CommandError, SlurmShell
from orbit_api.client.slurm.history import SlurmHistory
from orbit_api.model.execution import LogChunk, LogPiece
from orbit_api.model.indexes import parse_indexes, spell_indexes
from orbit_api.model.keys import DEFAULT_TEAM, MAIN, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Effect, Kind, Outcome, Proposal, Ref, refused
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule, CapsuleState, Snapshot
from orbit_api.primitives import limits
from orbit_api.primitives.errors import LogUnavailable, OrbitError, Unreachable

_LEAST_TIMEOUT_S = 15.0  # For a login over ssh, and a controller that is busy.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 15.0  # Between two looks at the queue. It grows while a client waits.
_LOG_PAUSE_S = 0.5
_ACCOUNTS_TIMEOUT_S = 120.0
_JOBS_AT_ONCE = 500
_STREAM_BITS = 48  # An offset holds a place in each of the two streams.
_NO_ANSWER = re.compile(r"timed out|Unable to contact|Connection|Communication|Zero Bytes|temporarily", re.IGNORECASE)
_NO_FOLDER, _ALREADY_THERE = 3, 4

_READ_FOLDERS = """
for folder in %s; do
    job= mission= by=
    { read -r mission <"$folder/mission"; } 2>/dev/null || continue
    { job=$(readlink "$folder/claim") || read -r job <"$folder/job"; read -r by <"$folder/cancelled"; } 2>/dev/null
    printf 'F %%s %%s %%s %%s\\n' "$job" "$mission" "$by" "$folder"
    for file in "$folder"/*.run; do
        start= end= task=${file##*/}
        { { read -r start; read -r end; } <"$file"; } 2>/dev/null
        echo "R ${task%%.run} $start $end"
    done
done
true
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
printf %%s %(batch)s >batch && printf %%s %(task)s >task && echo %(mission)s >mission || exit %(no_folder)d
srun=$(IFS=:; for each in $PATH; do  # The first that is not Orbit's own.
    [ -x "$each/srun" ] && ! grep -qs 'orbit slurm install' "$each/srun" && echo "$each/srun" && break
done)
printf '%%s\\0' "HOME=$HOME" "USER=$(id -un)" "LOGNAME=$(id -un)" "SHELL=$SHELL" "ORBIT_UMASK=$(umask)" \\
    "ORBIT_SRUN=$srun" PATH=/usr/local/bin:/usr/bin:/bin ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} \\
    >environment || exit %(no_folder)d
set -- --export=ALL --export-file=environment %(options)s
if %(wants_gpu_partition)s; then
    found=$(sinfo --noheader --format='%%P %%a %%G' | awk '$2 == "up" && $3 ~ /gpu/ {print $1}' | sort -u)
    case $found in *'*'* | '') ;; *) set -- "$@" "--partition=$(echo $found | tr ' ' ,)" ;; esac
fi
id=$(sbatch --parsable "$@" batch 9>&-) || exit 1
echo "${id%%%%;*}" >job
"""


class SlurmClient(ExternalClient):
    """A team is the account of that name. `host` is None if the user has named none, and is empty for this machine.

    Jobs' folders are under `state_dir` on this machine, and otherwise under the user's state directory there.
    """

    def __init__(self, where: External, host: str | None, state_dir: Path | None, timeout_s: float) -> None:
        super().__init__(where)
        self._is_known = host is not None or bool(shutil.which("sbatch"))
        self._shell = SlurmShell(host or "")
        own = state_dir and not host and shlex.quote(str(state_dir.absolute()))
        self._state_dir = own or '"${XDG_STATE_HOME:-$HOME/.local/state}"/orbit'
        self._timeout_s = max(timeout_s, _LEAST_TIMEOUT_S)
        self._id = ""
        self._rows: list[QueueRow] = []
        self._rows_until_s, self._pause_s = -math.inf, _FIRST_PAUSE_S
        self._records: dict[MissionKey, Record] = {}
        self._accounted: dict[str, list[QueueRow]] = {}  # By job.

    def cluster_id(self, timeout_s: float | None = None) -> str:
        advice = f"name its login node with --slurm {self.where.name}=HOST"
        if not self._is_known:
            raise NoAccess(f"this machine has no sbatch; {advice}")
        found = self._id or self._shell.cluster_id(_LEAST_TIMEOUT_S)
        if self.where.id not in ("", found):
            where = self._shell.host or "this machine"
            raise NoAccess(f"{where} is in another Slurm cluster: {found}, and not {self.where.id}; {advice}")
        self._id = found
        return found

    @property
    def history(self) -> SlurmHistory:
        return SlurmHistory(self._ask_accounts)

    def waiting_work(self, team: str) -> Iterable[QueuedWork]:
        return queue.queued_work(queue.jobs_in(self._ask(queue.COMMAND)))

    def put(self, proposal: Proposal, terms: ApplyTerms) -> Effect:
        if not isinstance(mission := proposal.spec, Mission):
            raise not_carried("Slurm", [f"a {Ref.to(mission).kind}"])
        job = batch_job(mission)
        if record := self._find(mission.key):
            return _effect_beside(record, proposal)
        if terms.dry_run:
            return Effect.CREATED
        script = _SUBMIT % {
            "folder": self._folder(work_id(mission.key)),
            "comment": COMMENT_PREFIX + work_id(mission.key),
            "batch": shlex.quote(job.batch),
            "task": shlex.quote(job.task),
            "mission": encoded(proposal),
            "options": shlex.join([*job.options, *self._dependencies(mission)]),
            "wants_gpu_partition": str(job.wants_gpu_partition).lower(),
            "no_folder": _NO_FOLDER,
            "already_there": _ALREADY_THERE,
        }
        try:
            self._change(script)
        except CommandError as error:
            if error.code == _ALREADY_THERE:  # From another client, or from a try whose reply was lost.
                if record := self._find(mission.key):
                    return _effect_beside(record, proposal)
                # No refusal, which would send the Mission elsewhere while that job may run.
                raise OrbitError(f"its folder for {mission.key} has a job that cannot be read") from None
            is_refused = error.code == _NO_FOLDER or "sbatch: error" in str(error)
            if not is_refused or _NO_ANSWER.search(str(error)):
                raise Unreachable(str(self.where), str(error)) from None
            self._change(f"rm -rf -- {self._folder(work_id(mission.key))}")
            raise refused(Cause.CONFLICT, str(error)) from None
        return Effect.CREATED

    def snapshot(self, *kinds: Kind, team: str = "", mission: str = "", node: str = "") -> Snapshot:
        """It has only this user's Missions, and their capsules."""
        kinds = kinds or tuple(Kind)
        if not {Kind.MISSION, Kind.CAPSULE} & set(kinds):
            return Snapshot(index=0)
        read = self._read(work_id(MissionKey(team, mission)) if team and mission else "")
        records = [each for each in read if team in ("", each.mission.team) and mission in ("", each.mission.name)]
        capsules = (each for record in records for each in record.capsules() if node in ("", each.node))
        return Snapshot(
            index=0,
            missions=tuple(each.admitted() for each in records if Kind.MISSION in kinds),
            capsules=tuple(capsules if Kind.CAPSULE in kinds else ()),
        )

    def read_log(
        self, capsule: Capsule, offset: int = 0, *, wait_s: float = 0.0, session: str = "", consumes: bool = False
    ) -> LogChunk:
        """It reads files, and asks nothing of the controller."""
        if not (record := self._records.get(capsule.mission_key) or self._find(capsule.mission_key)):
            raise LogUnavailable(f"Mission {capsule.mission_key} was deleted")
        task, places = shlex.quote(f"{record.folder}/{capsule.slot}"), divmod(offset, 1 << _STREAM_BITS)
        reads = (
            f"tail -c +{place + 1} {task}.{stream} 2>/dev/null | head -c {limits.MIB} | base64 | tr -d '\\n'; echo"
            for stream, place in zip(("out", "err"), places, strict=True)
        )
        lines, *streams = self._shell.ask("\n".join([f"cat {task}.run | wc -l", *reads]), self._timeout_s).split("\n")[
            :3
        ]
        out, err = map(base64.b64decode, streams)
        pieces = tuple(LogPiece(payload=MAIN, stderr=data is err, data=data) for data in (out, err) if data)
        following, has_more = offset + (len(out) << _STREAM_BITS) + len(err), limits.MIB in (len(out), len(err))
        has_ended = (capsule.finished or int(lines) > 1) and not has_more
        time.sleep(0 if pieces or has_ended else min(wait_s, _LOG_PAUSE_S))
        end = 1 << 2 * _STREAM_BITS if has_more else following
        return LogChunk(pieces=pieces, next_offset=following, ended=has_ended, end_offset=end)

    def cancel(self, mission: str, *, team: str = DEFAULT_TEAM, tasks: str = "", user: str = "") -> Outcome:
        record = self._existing(MissionKey(team, mission))
        if tasks and not record.mission.modules[0].array:
            raise refused(Cause.CONFLICT, "it is not an array")
        jobs = [f"{job}_[{spell_indexes(parse_indexes(tasks))}]" if tasks else job for job in _live_jobs(record)]
        who = base64.b64encode((user or "a client").encode()).decode()
        noted = "" if tasks else f"&& echo {who} >{shlex.quote(record.folder)}/cancelled"
        return self._command(jobs, f"scancel {shlex.join(jobs)} {noted}")

    def hold(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        rows = self._existing(MissionKey(team, mission)).rows
        jobs = [each.job for each in rows if each.waits not in (None, Reason.HELD)]
        return self._command(jobs, f"scontrol uhold {','.join(jobs)}")

    def release(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        rows = self._existing(MissionKey(team, mission)).rows
        jobs = [each.job for each in rows if each.waits is Reason.HELD]
        return self._command(jobs, f"scontrol release {','.join(jobs)}")

    def delete(self, ref: Ref) -> Outcome:
        """It cancels the job, and removes its folder."""
        if ref.kind is not Kind.MISSION:
            self.cannot(f"delete a {ref.kind}")
        record = self._existing(MissionKey(ref.team, ref.name))
        folder, gone = shlex.quote(record.folder), shlex.quote(f"{record.folder}.deleted-{record.job}")
        stop = f"scancel {' '.join(jobs)} &&" if (jobs := _live_jobs(record)) else ""
        self._command(
            [record.folder], f"{stop} rm -f {folder}/mission && mv {folder} {gone} && {{ rm -rf {gone}; true; }}"
        )
        return Outcome(Effect.DELETED, 0)

    def close(self) -> None:
        """It holds no connection."""

    def _folder(self, name: str) -> str:
        return f"{self._state_dir}/slurm/{self.cluster_id()}/{name}"

    def _read(self, only: str) -> list[Record]:
        """The queue is read before the folders, so that a job which has left the one has written in the other."""
        pattern = self._folder(only or "*")
        if time.monotonic() >= self._rows_until_s:
            self._rows = list(queue_rows(self._shell.ask(QUEUE_COMMAND, self._timeout_s)))
            self._rows_until_s, self._pause_s = (
                time.monotonic() + self._pause_s,
                min(self._pause_s * 1.2, _LONGEST_PAUSE_S),
            )
        rows: dict[str, list[QueueRow]] = {}
        for row in (each for each in self._rows if only in ("", each.work_id)):
            rows.setdefault(row.work_id, []).append(row)
        folders = " ".join([*dict.fromkeys(shlex.quote(each[0].folder) for each in rows.values()), pattern])
        found: dict[MissionKey, Record] = {}
        for record in records_in(self._shell.ask(_READ_FOLDERS % folders, self._timeout_s)):
            own = rows.get(work_id(record.mission.key), ())
            # A job of the same name that has ended was deleted since.
            record.rows = [
                each for each in own if each.job == record.job or (each.is_live and each.state != "COMPLETING")
            ]
            if record.is_submitted:
                found.setdefault(record.mission.key, record)
        if any(self._is_newer_than_queue(each) for each in found.values()):
            self._rows_until_s = -math.inf
            self._records |= found
            return self._read(only)
        self._records |= found
        self._recall([each for each in found.values() if not each.rows and each.job.isdecimal()])
        return list(found.values())

    def _recall(self, forgotten: list[Record]) -> None:
        """The controller forgets a job minutes after its end. The accounting database, if there is one, does not."""
        jobs = [each.job for each in forgotten if each.job not in self._accounted]
        for start in range(0, len(jobs), _JOBS_AT_ONCE):
            asked = jobs[start : start + _JOBS_AT_ONCE]
            rows = list(accounted_rows(self._ask(accounted_command(asked))))
            self._accounted |= {job: [each for each in rows if each.job == job] for job in asked}
        for record in forgotten:
            own = work_id(record.mission.key), ""  # A job that ended before it was recorded has no folder there.
            record.rows = [each for each in self._accounted[record.job] if each.work_id in own]

    def _ask(self, script: str) -> str:
        self.cluster_id()
        return self._shell.ask(script, self._timeout_s)

    def _ask_accounts(self, script: str) -> str:
        self.cluster_id()
        try:
            return self._shell.run(script, max(self._timeout_s, _ACCOUNTS_TIMEOUT_S)).decode(errors="replace")
        except CommandError as error:
            raise OrbitError(f"sacct failed: {error}") from None

    def _is_newer_than_queue(self, record: Record) -> bool:
        """One that another client has just submitted would otherwise seem to have come and gone."""
        known = self._records.get(record.mission.key)
        return not record.rows and not record.runs and (known is None or known.job != record.job)

    def _find(self, key: MissionKey) -> Record | None:
        self._rows_until_s = -math.inf
        return next(iter(self._read(work_id(key))), None)

    def _existing(self, key: MissionKey) -> Record:
        if record := self._find(key):
            return record
        raise refused(Cause.NOT_FOUND, f"there is no Mission {key.name} in team {key.team}")

    def _dependencies(self, mission: Mission) -> Iterator[str]:
        """Slurm soon forgets a job that has ended, so only those that have not are named to it."""
        awaited = []
        for name in mission.dependencies:
            record = self._existing(MissionKey(mission.team, name))
            if _live_jobs(record):
                awaited.append(
                    f"{'afterok' if name in mission.after else 'afterany'}:{record.job or _live_jobs(record)[0]}"
                )
            elif name in mission.after and any(each.state is CapsuleState.FAILED for each in record.capsules()):
                raise refused(Cause.CONFLICT, f"it is to run after {name}, which did not succeed")
        yield from [f"--dependency={','.join(awaited)}", "--kill-on-invalid-dep=yes"] * bool(awaited)

    def _command(self, subjects: list[str], script: str) -> Outcome:
        try:
            if subjects:
                self._change(script)
        except CommandError as error:
            if _NO_ANSWER.search(str(error)):
                raise Unreachable(str(self.where), str(error)) from None
            raise refused(Cause.CONFLICT, str(error)) from None
        return Outcome(Effect.CHANGED if subjects else Effect.UNCHANGED, 0)

    def _change(self, script: str) -> None:
        self._rows_until_s, self._pause_s = -math.inf, _FIRST_PAUSE_S
        self._shell.run(script, self._timeout_s)


def _live_jobs(record: Record) -> list[str]:
    return list(dict.fromkeys(each.job for each in record.rows if each.is_live))


def _effect_beside(record: Record, proposal: Proposal) -> Effect:
    """Of a proposal whose Mission has a job already. Raises Refused."""
    if proposal.request_id and proposal.request_id == record.proposal.request_id:
        return Effect.CREATED
    if proposal.if_version == 0 or record.mission != proposal.spec:
        cause = f"it has {record.mission.key} as job {record.job}, which cannot be changed; delete it first"
        raise refused(Cause.CONFLICT, cause)
    return Effect.UNCHANGED
