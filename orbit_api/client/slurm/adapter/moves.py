"""A Slurm cluster as one end of a move.

The job is not held at its source until the move has won. The job and the move race for the folder's claim, which is
one atomic link. So the job still starts if the client dies, and a job that starts after the move has won exits at once.
"""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import IO, TYPE_CHECKING

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.archives import Uploadable, spooled
from orbit_api.client.connections.external_site import (
    NOTES_KEPT_DAYS,
    ExternalSite,
    handover_in,
    handover_text,
    note_of,
    why_rests,
)
from orbit_api.client.connections.move_site import CopyNeverRan
from orbit_api.client.connections.values import first_lack, values_named_by
from orbit_api.client.slurm.adapter.records import MOVED, Record
from orbit_api.client.slurm.adapter.submitting import trial_script
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Taken, TargetAnswer
from orbit_api.model.proposals import Cause, Proposal, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Handover, HandoverStage, MovedMission

if TYPE_CHECKING:
    from orbit_api.client.slurm.adapter.client import SlurmClient

# The lock keeps a slow script from removing a folder that another script has recreated.
_IN_FOLDER = """(umask 077; mkdir -p %(root)s/moved) && cd %(root)s || exit 1
exec 9>>moved/lock
flock -w 10 9 2>/dev/null
root=$PWD
remove() { rm -f mission && mv "$PWD" "$PWD.deleted-$$" && { rm -rf "$PWD.deleted-$$"; true; }; }
own_jobs() { queue '%%k %%F'; own=$(echo "$listed" | sed -n 's/^orbit:%(id)s //p' | sort -u); }
queue() { listed=$(squeue --me --all --noheader --format="$1") || exit 1; }
if cd %(id)s 2>/dev/null; then
%(inside)s
fi
%(after)s
"""
# The verdict link makes cancelling a move final. A job that a user has held or cancelled does not move.
_DECIDE = """queue '%%F %%T %%Q'
[ "$(cat job)" = %(job)s ] || exit 0
wanted=%(claim)s
echo "$listed" | awk '$1 == %(job)s { seen = 1; if ($2 != "PENDING" || $3 == 0) busy = 1 }
    END { exit !seen || busy }' || wanted=stays
ln -sn "$wanted" verdict-%(request)s 2>/dev/null
case $(readlink verdict-%(request)s) in moved:*) ln -sn "$(readlink verdict-%(request)s)" claim 2>/dev/null ;; esac
case $(readlink claim) in moved:*) scontrol uhold %(job)s >/dev/null 2>&1 ;; esac
readlink claim || true
"""
_END = """case $(readlink claim) in moved:%(request)s:*) %(step)s ;; esac"""
_LEAVE = f"""find ../moved -type f ! -name lock -mtime +{NOTES_KEPT_DAYS} -exec rm -f {{}} +
claim=$(readlink claim) && echo "${{claim##*:}}" %(key)s >../moved/%(id)s && scancel "$(cat job)" && remove || exit 1"""
_STAY = "ln -sfn stays verdict-%(request)s && rm claim && scontrol release $(cat job)"
_RELEASE = """own_jobs
echo "$own" | grep -qx %(job)s && is_live=yes || is_live=
[ -s job ] || [ -z "$is_live" ] || echo %(job)s >job
[ "$(cat job)" = %(job)s ] || exit 0
if [ -e arrival ]; then
    if [ -n "$is_live" ] || [ -L claim ]; then ln -sn released gate; else ln -sn discarded gate; fi 2>/dev/null
    [ "$(readlink gate)" != discarded ] || { echo never; exit; }
    [ -n "$is_live" ] || [ -L claim ] || exit 0
    [ -L claim ] || scontrol release %(job)s || exit 1
    mv arrival arrived
fi
echo released; exit
"""
_DISCARD = """if [ "$(cat arrival 2>/dev/null)" = %(arrival)s ]; then
    ln -sn discarded gate 2>/dev/null
    if [ "$(readlink gate)" = discarded ]; then
        own_jobs
        for job in $own; do scancel $job || exit 1; done
        remove
    fi
fi"""


class SlurmMoves(ExternalSite):
    """See Site for each method. A copy's id is its Slurm job id, as is the version of work at its source."""

    def __init__(self, client: "SlurmClient") -> None:
        super().__init__(client)
        self._client = client

    def site_id(self) -> str:
        return self._site_id

    def movable(self, team: str = "", mission: str = "") -> list[Movable]:
        records = self._client.records(team, mission, is_fresh=True)
        awaited = {MissionKey(e.mission.team, name) for e in records for name in e.mission.dependencies}
        return list(filter(None, (self._as_movable(each, is_awaited=each.mission.key in awaited) for each in records)))

    def upload(self, mission: Mission, digest: str) -> AbstractContextManager[Uploadable]:
        def fetch(archive: IO[bytes]) -> None:
            self._client.transfer(f"cat {self._client.root}/{work_id(mission.key)}/upload.tar", received=archive)

        return spooled(fetch, digest)

    def begin(self, admitted: AdmittedMission, handover: Handover) -> None:
        """Only checks that the work can still move. `decide` checks again."""
        if not any(each.admitted == admitted and not each.stays for each in self.movable(*admitted.key)):
            raise refused(Cause.CONFLICT, "it has started, or been changed")

    def decide(self, key: MissionKey, handover: Handover) -> str:
        own = f"{MOVED}{handover.request_id}:"
        claim = own + handover_text(replace(handover, stage=HandoverStage.WON)) if handover.copy else "stays"
        said = self._run(key, _DECIDE % {"job": handover.index, "claim": claim, "request": handover.request_id})
        return won.copy if said.startswith(own) and (won := handover_in(said.removeprefix(own))) else ""

    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> None:
        if answer.taken is not Taken.UNKNOWN:
            values = {"request": request_id, "id": work_id(key), "key": shlex.quote(str(key))}
            self._run(key, _END % (values | {"step": (_LEAVE if answer.taken is Taken.YES else _STAY) % values}))

    def notes(self, team: str, mission: str) -> Iterator[MovedMission]:
        named = work_id(MissionKey(team, mission)) if team and mission else "*"
        for line in self._client.ask(f"cat {self._client.root}/moved/{named} 2>/dev/null; true").splitlines():
            text, _, key = line.partition(" ")
            its_team, _, name = key.partition("/")
            if (handover := handover_in(text)) and team in ("", its_team) and mission in ("", name):
                yield note_of(MissionKey(its_team, name), handover)

    def forget(self, key: MissionKey) -> None:
        self._client.ask(f"rm -f {self._client.root}/moved/{work_id(key)}")

    def check_could_take(self, work: Movable) -> None:
        job = self._client.job_for(mission := work.admitted.mission)
        if self._client.records(*mission.key, is_fresh=True):
            raise refused(Cause.CONFLICT, "that name is taken there")
        if lack := first_lack(self._client, mission.team, values_named_by(mission)):
            raise refused(Cause.CONFLICT, lack)
        self._client.command(trial_script(job))

    def stage(self, mission: Mission, upload: Uploadable, request_id: str) -> None:
        self._client.stage(request_id, upload)

    def receive(self, work: Movable, arrival: Handover) -> str:
        mission, request_id = work.admitted.mission, arrival.request_id
        proposal = Proposal(mission, request_id=request_id, if_version=0, user=work.admitted.submitted_by)
        self._client.submit(mission, proposal, request_id, handover_text(arrival))
        if not (copy := self._arriving(mission.key, request_id)):
            raise refused(Cause.CONFLICT, "its copy has gone")
        return copy.job or min(each.job for each in copy.rows)

    def release(self, key: MissionKey, request_id: str, copy: str) -> bool:
        inside = _RELEASE % {"job": shlex.quote(copy)}
        said = self._run(key, inside, after=f"[ ! -e moved/{work_id(key)} ] || echo it has moved on")
        if said == "never":
            raise CopyNeverRan("its copy was cancelled there before it could run")
        return bool(said)

    def discard(self, key: MissionKey, request_id: str) -> None:
        copy = self._arriving(key, request_id)
        arrival = handover_text(replace(copy.handover, copy="")) if copy and copy.handover else ""
        inside = _DISCARD % {"arrival": arrival} if arrival else ":"
        self._run(key, inside, after=f'rm -f "$root"/incoming/{request_id}')

    @cached_property
    def _site_id(self) -> str:
        """An id for this user's folder, since each user sees only the jobs in their own folder."""
        where = self._client.ask(f"id -u; echo {self._client.root}")
        return hashlib.sha256(where.encode()).hexdigest()[:32]

    def _arriving(self, key: MissionKey, request_id: str) -> Record | None:
        records = self._client.records(*key, is_fresh=True)
        return next(
            (e for e in records if e.handover and e.handover.is_arrival and e.handover.request_id == request_id), None
        )

    def _run(self, key: MissionKey, inside: str, after: str = "") -> str:
        """`inside` is run in the Mission's folder, if there is one."""
        parts = {"root": self._client.root, "id": work_id(key), "inside": inside, "after": after}
        return self._client.command(_IN_FOLDER % parts).strip()

    def _as_movable(self, record: Record, *, is_awaited: bool) -> Movable | None:
        """The record as a Movable. None if the job has started, or Slurm has not tried to schedule it yet."""
        admitted, waits = record.admitted(), {each.waits for each in record.rows}
        is_waiting = admitted.may_move and not admitted.stop_reason and record.job.isdecimal()
        if not (record.handover or (is_waiting and waits.isdisjoint((None, Reason.NOT_YET_TRIED)))):
            return None
        stays = why_rests(admitted)
        if is_awaited or record.mission.dependencies:
            stays = Why(Reason.NOT_MOVABLE, "a chain stays in one cluster")
        elif Reason.HELD in waits or record.mission.held:
            stays = Why(Reason.HELD, "it is held")
        return Movable(
            admitted=replace(admitted, version=int(record.job) if record.job.isdecimal() else 0, id_offset=0),
            constellation=self.identity().constellation,
            stays=stays.text,
            stays_code=stays.code,
            is_own=True,
        )
