"""The client of one Slurm cluster."""

import base64
import math
import re
import secrets
import shlex
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.archives import Uploadable, as_stream
from orbit_api.client.connections.external import ApplyTerms, ExternalClient, NoAccess, not_carried
from orbit_api.client.slurm import queue
from orbit_api.client.slurm.adapter import values
from orbit_api.client.slurm.adapter.moves import SlurmMoves
from orbit_api.client.slurm.adapter.records import (
    QUEUE_COMMAND,
    QueueRow,
    Record,
    accounted_command,
    accounted_rows,
    queue_rows,
    records_in,
)
from orbit_api.client.slurm.adapter.sbatch_script import BatchJob, batch_job
from orbit_api.client.slurm.adapter.submitting import (
    ALREADY_THERE,
    NO_FOLDER,
    stage_script,
    submit_script,
    trial_script,
)
from orbit_api.client.slurm.connection import CommandError, SlurmShell
from orbit_api.client.slurm.history import SlurmHistory
from orbit_api.model.advice import command_for
from orbit_api.model.execution import LogChunk, LogPiece
from orbit_api.model.indexes import parse_indexes, spell_indexes
from orbit_api.model.keys import DEFAULT_TEAM, MAIN, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Effect, Kind, Outcome, Proposal, Ref, refused
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule, CapsuleState, Snapshot
from orbit_api.model.secrets import ConfigMap, Secret, ValuesRef
from orbit_api.primitives import limits
from orbit_api.primitives.errors import LogUnavailable, OrbitError, TransferFailed, Unreachable

_LEAST_TIMEOUT_S = 15.0  # For a login over ssh, and a controller that is busy.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 15.0  # Between two reads of the queue. The pause grows while a client waits.
_LOG_PAUSE_S = 0.5
_ACCOUNTS_TIMEOUT_S = 120.0
_JOBS_AT_ONCE = 500
_STREAM_BITS = 48  # An offset packs a position in each of the two streams.
_NO_ANSWER = re.compile(r"timed out|Unable to contact|Connection|Communication|Zero Bytes|temporarily", re.IGNORECASE)

_READ_FOLDERS = """
for folder in %s; do
    job= mission= by= claim= arrival= arrived=
    { read -r mission <"$folder/mission"; } 2>/dev/null || continue
    [ -L "$folder/claim" ] && claim=$(readlink "$folder/claim")
    {
        case $claim in '' | moved:*) read -r job <"$folder/job" ;; *) job=$claim ;; esac
        read -r by <"$folder/cancelled"; read -r arrival <"$folder/arrival"; read -r arrived <"$folder/arrived"
    } 2>/dev/null
    printf 'F %%s %%s %%s %%s\\nM %%s,%%s,%%s\\n' "$job" "$mission" "$by" "$folder" "$claim" "$arrival" "$arrived"
    for file in "$folder"/*.run; do
        start= end= task=${file##*/}
        { { read -r start; read -r end; } <"$file"; } 2>/dev/null
        printf '%%s\\n' "R ${task%%.run} $start $end"
    done
done
true
"""
# A job that has the claim can no longer be moved. If a move has the claim, the job can no longer be changed.
_PIN = """ln -sn %(job)s %(folder)s/claim 2>/dev/null
case $(readlink %(folder)s/claim) in moved:* | '') echo 'it is moving' >&2; exit 1 ;; esac
"""
_PACK = """cd %s || exit 1
for path in %s; do
    if [ -e "$path" ] || [ -L "$path" ]; then set -- "$@" "./$path"; fi
done
if [ $# = 0 ]; then head -c 10240 /dev/zero; else tar -c --hard-dereference -f - "$@" || [ $? = 1 ]; fi
"""


class SlurmClient(ExternalClient):
    """A team is the Slurm account of that name. `host` is None if the user named none, and "" for this machine.

    Jobs' folders are under `state_dir` on this machine, or under the user's state directory on a remote host.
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
        return queue.queued_work(queue.jobs_in(self.ask(queue.COMMAND)))

    @cached_property
    def moves(self) -> SlurmMoves:
        return SlurmMoves(self)

    @property
    def root(self) -> str:
        """The folder that holds this user's Missions in this cluster, as a shell word."""
        return f"{self._state_dir}/slurm/{self.cluster_id()}"

    def put(self, proposal: Proposal, terms: ApplyTerms) -> Effect:
        if isinstance(mission := proposal.spec, Secret | ConfigMap):
            return self._put_values(mission, dry_run=terms.dry_run)
        if not isinstance(mission, Mission):
            raise not_carried("Slurm", [f"a {Ref.to(mission).kind}"])
        job, upload, token = self.job_for(mission), terms.upload_for(mission), secrets.token_hex(16)
        effect = _effect_beside(record, proposal) if (record := self._find(mission.key)) else Effect.CREATED
        if not record and (terms.values or upload):
            # Test first, so that a cluster that refuses the job gets no Secrets or files.
            self.command(trial_script(job))
        for each in terms.values:
            self._put_values(each, dry_run=terms.dry_run)
        if record or terms.dry_run:
            return effect
        if upload:
            self.stage(token, upload)
        return self.submit(mission, proposal, token)

    def job_for(self, mission: Mission, *, is_copy: bool = False) -> BatchJob:
        """The Mission as a batch job. Raises Refused if this cluster cannot run it."""
        job = batch_job(mission, is_copy=is_copy)
        if mission.modules[0].names_images and not self._has_apptainer:
            raise refused(Cause.CONFLICT, "it runs images with Apptainer, and your login shell there has no apptainer")
        return job

    def stage(self, token: str, upload: Uploadable) -> None:
        self.transfer(stage_script(self.root, token, upload), sent=as_stream(upload))

    def submit(self, mission: Mission, proposal: Proposal, token: str, arrival: str = "") -> Effect:
        """Submits the Mission with sbatch. Its upload must already be staged under `token`."""
        job, staged = self.job_for(mission, is_copy=bool(arrival)), f"{self.root}/incoming/{token}"
        try:
            self._change(
                submit_script(self.root, mission, proposal, job, list(self._dependencies(mission)), token, arrival)
            )
        except CommandError as error:
            if error.code == ALREADY_THERE:  # From another client, or from a try whose reply was lost.
                self._change(f"rm -f {staged}")
                if record := self._find(mission.key):
                    return _effect_beside(record, proposal)
                # Not a refusal, which would send the Mission elsewhere while that job may run.
                raise OrbitError(f"its folder for {mission.key} has a job that cannot be read") from None
            is_refused = error.code == NO_FOLDER or "sbatch: error" in str(error)
            if not is_refused or _NO_ANSWER.search(str(error)):
                raise Unreachable(str(self.where), str(error)) from None
            self._change(f"rm -rf -- {self.root}/{work_id(mission.key)} {staged}")
            raise refused(Cause.CONFLICT, str(error)) from None
        return Effect.CREATED

    def keys_in(self, team: str, ref: ValuesRef) -> Collection[str] | None:
        listed = values.listed_in(self.ask(values.list_script(self.root, values.folder_of(team, ref))))
        return next((each.data for each in listed), None)

    def fetch(self, capsule: Capsule, paths: Sequence[str], archive: IO[bytes], *, from_node: bool) -> None:
        scratch = shlex.quote(f"{self._existing(capsule.mission_key).folder}/{capsule.slot}")
        self.transfer(_PACK % (scratch, shlex.join(paths)), received=archive)

    def records(self, team: str, mission: str, *, is_fresh: bool = False) -> list[Record]:
        """This user's records. An empty `team` or `mission` matches all. Uses a cached queue unless `is_fresh`."""
        self._rows_until_s = -math.inf if is_fresh else self._rows_until_s
        read = self._read(work_id(MissionKey(team, mission)) if team and mission else "")
        return [each for each in read if team in ("", each.mission.team) and mission in ("", each.mission.name)]

    def snapshot(self, *kinds: Kind, team: str = "", mission: str = "", node: str = "") -> Snapshot:
        """Has only this user's Missions, capsules and notes of moves, or only Secrets if no other kind is asked for."""
        if kinds == (Kind.SECRET,):
            listed = values.listed_in(self.ask(values.list_script(self.root)))
            return Snapshot(index=0, secrets=tuple(each for each in listed if team in ("", each.team)))
        kinds = kinds or tuple(Kind)
        if not {Kind.MISSION, Kind.CAPSULE} & set(kinds):
            return Snapshot(index=0)
        records = self.records(team, mission)
        capsules = (each for record in records for each in record.capsules() if node in ("", each.node))
        notes = self.moves.notes(team, mission) if Kind.MISSION in kinds and not (mission and records) else ()
        keys = {each.mission.key for each in records}
        return Snapshot(
            index=0,
            missions=tuple(each.admitted() for each in records if Kind.MISSION in kinds),
            capsules=tuple(capsules if Kind.CAPSULE in kinds else ()),
            moved_missions=tuple(each for each in notes if each.key not in keys),
        )

    def read_log(
        self, capsule: Capsule, offset: int = 0, *, wait_s: float = 0.0, session: str = "", consumes: bool = False
    ) -> LogChunk:
        """Reads the log from files, without querying the controller."""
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
        record = self._settled(MissionKey(team, mission))
        if tasks and not record.mission.modules[0].array:
            raise refused(Cause.CONFLICT, "it is not an array")
        jobs = [f"{job}_[{spell_indexes(parse_indexes(tasks))}]" if tasks else job for job in _live_jobs(record)]
        who = base64.b64encode((user or "a client").encode()).decode()
        noted = "" if tasks else f"&& echo {who} >{shlex.quote(record.folder)}/cancelled"
        return self._command(jobs, f"{_pinned(record)}scancel {shlex.join(jobs)} {noted}")

    def hold(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        rows = self._settled(MissionKey(team, mission)).rows
        jobs = [each.job for each in rows if each.waits not in (None, Reason.HELD)]
        return self._command(jobs, f"scontrol uhold {','.join(jobs)}")

    def release(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        rows = self._settled(MissionKey(team, mission)).rows
        jobs = [each.job for each in rows if each.waits is Reason.HELD]
        return self._command(jobs, f"scontrol release {','.join(jobs)}")

    def delete(self, ref: Ref) -> Outcome:
        """Deletes a Secret, or cancels a Mission's job and removes its folder."""
        if ref.kind is Kind.SECRET:
            self.command(f"rm -rf {self.root}/{values.folder_of(ref.team, ValuesRef(secret=ref.name))}")
            return Outcome(Effect.DELETED, 0)
        if ref.kind is not Kind.MISSION:
            self.cannot(f"delete a {ref.kind}")
        record = self._settled(MissionKey(ref.team, ref.name))
        folder, gone = shlex.quote(record.folder), shlex.quote(f"{record.folder}.deleted-{record.job}")
        stop = f"scancel {' '.join(jobs)} &&" if (jobs := _live_jobs(record)) else ""
        self._command(
            [record.folder],
            f"{_pinned(record)}{stop} rm -f {folder}/mission && mv {folder} {gone} && {{ rm -rf {gone}; true; }}",
        )
        return Outcome(Effect.DELETED, 0)

    def command(self, script: str) -> str:
        """Runs a script and returns its output.

        Raises Refused if it fails, or Unreachable if the controller is silent.
        """
        try:
            return self._change(script).decode(errors="replace")
        except CommandError as error:
            if _NO_ANSWER.search(str(error)):
                raise Unreachable(str(self.where), str(error)) from None
            raise refused(Cause.CONFLICT, str(error)) from None

    def transfer(self, script: str, sent: IO[bytes] | None = None, received: IO[bytes] | None = None) -> None:
        try:
            self._shell.transfer(script, sent, received)
        except (CommandError, Unreachable) as error:
            raise TransferFailed(f"its files could not be copied: {error}") from None

    @cached_property
    def _has_apptainer(self) -> bool:
        self.cluster_id()
        return self._shell.has_apptainer(self._timeout_s)

    def _put_values(self, each: Secret | ConfigMap, *, dry_run: bool) -> Effect:
        if dry_run:
            return Effect.CREATED if self.keys_in(each.team, values.ref_to(each)) is None else Effect.CHANGED
        return Effect.CHANGED if self.command(values.put_script(self.root, each)) else Effect.CREATED

    def _read(self, only: str) -> list[Record]:
        """Reads the queue before the folders, so a job that has left the queue has already written to its folder."""
        pattern = f"{self.root}/{only or '*'}"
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
            # An ended job with the same name but another id belongs to a Mission that was since deleted.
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
        """Asks the accounting database, if any, about jobs that the controller forgot minutes after they ended."""
        jobs = [each.job for each in forgotten if each.job not in self._accounted]
        for start in range(0, len(jobs), _JOBS_AT_ONCE):
            asked = jobs[start : start + _JOBS_AT_ONCE]
            rows = list(accounted_rows(self.ask(accounted_command(asked))))
            self._accounted |= {job: [each for each in rows if each.job == job] for job in asked}
        for record in forgotten:
            own = work_id(record.mission.key), ""  # A job that ended before it was recorded has no folder there.
            record.rows = [each for each in self._accounted[record.job] if each.work_id in own]

    def ask(self, script: str) -> str:
        self.cluster_id()
        return self._shell.ask(script, self._timeout_s)

    def _ask_accounts(self, script: str) -> str:
        self.cluster_id()
        try:
            return self._shell.run(script, max(self._timeout_s, _ACCOUNTS_TIMEOUT_S)).decode(errors="replace")
        except CommandError as error:
            raise OrbitError(f"sacct failed: {error}") from None

    def _is_newer_than_queue(self, record: Record) -> bool:
        """Whether the cached queue may predate the job. A job that was just submitted would then seem to have ended."""
        known = self._records.get(record.mission.key)
        return not record.rows and not record.runs and (known is None or known.job != record.job)

    def _find(self, key: MissionKey) -> Record | None:
        self._rows_until_s = -math.inf
        return next(iter(self._read(work_id(key))), None)

    def _existing(self, key: MissionKey) -> Record:
        if record := self._find(key):
            return record
        raise refused(Cause.NOT_FOUND, f"there is no Mission {key.name} in team {key.team}")

    def _settled(self, key: MissionKey) -> Record:
        if handover := (record := self._existing(key)).handover:
            raise refused(Cause.CONFLICT, f"Mission {key} is {handover}; {command_for('settle', key)} ends that first")
        return record

    def _dependencies(self, mission: Mission) -> Iterator[str]:
        """The sbatch options for dependencies. Slurm soon forgets ended jobs, so only unfinished jobs are named."""
        awaited = []
        for name in mission.dependencies:
            record = self._settled(MissionKey(mission.team, name))
            if _live_jobs(record):
                self._command([pin] if (pin := _pinned(record)) else [], pin)
                awaited.append(
                    f"{'afterok' if name in mission.after else 'afterany'}:{record.job or _live_jobs(record)[0]}"
                )
            elif name in mission.after and any(each.state is CapsuleState.FAILED for each in record.capsules()):
                raise refused(Cause.CONFLICT, f"it is to run after {name}, which did not succeed")
        yield from [f"--dependency={','.join(awaited)}", "--kill-on-invalid-dep=yes"] * bool(awaited)

    def _command(self, subjects: list[str], script: str) -> Outcome:
        if subjects:
            self.command(script)
        return Outcome(Effect.CHANGED if subjects else Effect.UNCHANGED, 0)

    def _change(self, script: str) -> bytes:
        self._rows_until_s, self._pause_s = -math.inf, _FIRST_PAUSE_S
        return self._shell.run(script, self._timeout_s)


def _pinned(record: Record) -> str:
    """Lines to put before a change, so that no move can win while it is made."""
    is_at_risk = record.mission.movable and record.job and not record.is_claimed
    return _PIN % {"job": shlex.quote(record.job), "folder": shlex.quote(record.folder)} if is_at_risk else ""


def _live_jobs(record: Record) -> list[str]:
    return list(dict.fromkeys(each.job for each in record.rows if each.is_live))


def _effect_beside(record: Record, proposal: Proposal) -> Effect:
    """The effect of a proposal whose Mission already has a job. Raises Refused."""
    if proposal.request_id and proposal.request_id == record.proposal.request_id:
        return Effect.CREATED
    if proposal.if_version == 0 or record.mission != proposal.spec:
        cause = f"it has {record.mission.key} as job {record.job}, which cannot be changed; delete it first"
        raise refused(Cause.CONFLICT, cause)
    return Effect.UNCHANGED
