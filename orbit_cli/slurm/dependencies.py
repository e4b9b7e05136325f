"""Turns Slurm's --dependency into conditions on Missions."""

import re
from typing import NamedTuple

from orbit_api.model.job_options import Condition, Milestone
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.primitives.errors import quoted
from orbit_cli.slurm.clusters import Cluster
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.job_ids import JobId, named_by
from orbit_cli.slurm.job_view import DEPENDENCY_WORDS
from orbit_cli.slurm.shape import Unfit

_MILESTONES = {word: each for each, word in DEPENDENCY_WORDS.items()} | {"afterburstbuffer": Milestone.ENDED}
_PROBLEM = "Job dependency problem"


class Dependencies(NamedTuple):
    """The dependency fields of JobOptions."""

    conditions: tuple[Condition, ...] = ()
    any_condition: bool = False
    singleton: bool = False


class _Wish(NamedTuple):
    until: Milestone
    job: JobId
    delay_s: float


def dependencies_in(text: str, cluster: Cluster, team: str) -> Dependencies:
    """Parses --dependency. Raises Unfit for a job that is not in the cluster.

    A dependency on a job that is only in history is resolved here.
    """
    needs_one, parts = "?" in text, [each for each in re.split("[,?]", text.strip()) if each not in ("", "0")]
    singleton = "singleton" in map(str.lower, parts)
    wishes = [wish for each in parts if each.lower() != "singleton" for wish in _wishes(each)]
    if needs_one and ("," in text or singleton or any(each.until is Milestone.EACH_TASK for each in wishes)):
        raise SlurmError(f"{_PROBLEM}: ? cannot go with a comma, singleton or aftercorr")
    ids = tuple({each.job.id for each in wishes})
    rows = cluster.client.jobs.find(JobFilter(ids=ids, from_history=True)) if ids else []
    settled = [(wish, _settled(wish, rows, team)) for wish in wishes]
    conditions = tuple(each for _, each in settled if isinstance(each, Condition))
    if needs_one and any(each is True for _, each in settled):
        return Dependencies()
    for wish in (wish for wish, each in settled if each is False and not (needs_one and conditions)):
        raise Unfit(f"{_PROBLEM}: job {wish.job.text} has ended, and can no longer meet it")
    return Dependencies(conditions, needs_one and bool(conditions), singleton)


def _wishes(part: str) -> list[_Wish]:
    """A job's id alone means afterany."""
    word, *jobs = ["afterany", part] if part[0].isdecimal() else part.split(":")
    try:
        pieces = [each.partition("+") for each in jobs]
        wishes = [_Wish(_MILESTONES[word.lower()], JobId.parse(e), int(minutes or 0) * 60) for e, _, minutes in pieces]
    except (KeyError, ValueError):
        wishes = []
    if not wishes or any(each.job.step or each.job.tasks.bit_count() > 1 for each in wishes):
        raise SlurmError(f"{_PROBLEM}: {quoted(part)} is not a dependency, such as afterok:12")
    return wishes


def _settled(wish: _Wish, rows: list[JobRecord], team: str) -> Condition | bool:
    if not (named := list(named_by(rows, [wish.job]))):
        raise Unfit(f"{_PROBLEM}: there is no job {wish.job.text}")
    first, is_whole = named[0], wish.job.tasks == -1 and wish.job.id == named[0].job.id
    is_kept = any(each.request for each in rows if each.job.id == first.job.id)
    if is_kept and first.team == team:
        until = Milestone.SUCCEEDED if wish.until is Milestone.EACH_TASK and not is_whole else wish.until
        return Condition(
            mission=first.mission, until=until, task=None if is_whole else first.task, delay_s=wish.delay_s
        )
    if not all(each.has_ended for each in named):
        raise Unfit(
            f"{_PROBLEM}: job {wish.job.text} is in account {first.team}, and a job waits only for its own account's"
        )
    has_succeeded = all(each.state is JobState.SUCCEEDED for each in named)
    return wish.until in (Milestone.STARTED, Milestone.ENDED) or has_succeeded != (wish.until is Milestone.FAILED)
