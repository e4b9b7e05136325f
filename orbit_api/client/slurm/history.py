"""Ended runs and their totals, from Slurm's accounting database."""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from orbit_api.client.slurm.queue import team_of
from orbit_api.client.slurm.rows import exit_code_in, rows_in, sacct, tres_in, whole
from orbit_api.client.slurm.states import ENDED, REVOKED
from orbit_api.model.history import EndedRun, HistoryFilter, RunEnd, UsageTotal
from orbit_api.model.keys import DEFAULT_TEAM, MAIN
from orbit_api.model.reasons import Reason
from orbit_api.primitives.errors import Unsupported
from orbit_api.primitives.limits import MIB
from orbit_api.rules.resources import CPU, GPU, MEMORY

_FIELDS = (
    *("JobID", "JobName", "User", "Account", "State", "ExitCode", "Submit", "Start", "End", "NodeList"),
    *("AllocTRES", "ReqTRES"),
)
_ENDS = {"COMPLETED": RunEnd.SUCCEEDED, "CANCELLED": RunEnd.CANCELLED, "REQUEUED": RunEnd.REQUEUED}
_ENDS["RESIZING"] = RunEnd.REQUEUED  # The job continues in another row.
_DAY_S = 86400
_WINDOWS_S = (_DAY_S, 7 * _DAY_S, 60 * _DAY_S, 400 * _DAY_S)
_PLAIN = re.compile(r"[a-z_][a-z0-9_.-]*")


class SlurmHistory:
    """Like a Constellation's `history`, with a run for each job. `ask` runs a command and returns its output."""

    def __init__(self, ask: Callable[[str], str]) -> None:
        self._ask = ask

    def runs(self, wanted: HistoryFilter | None = None) -> list[EndedRun]:
        """The ended runs. With a limit, searches ever longer periods, since a site's database may hold millions."""
        wanted = wanted or HistoryFilter()
        starts_s = [(wanted.until_s or time.time()) - each for each in _WINDOWS_S] if wanted.limit else []
        for since_s in (*(each for each in starts_s if each > wanted.since_s), wanted.since_s):
            ended = (run for run in self._read(wanted, since_s) if run.ended_s >= max(since_s, 1))
            runs = [run for run in ended if not wanted.ends or run.end in wanted.ends]
            if len(runs) >= wanted.limit:
                break
        return sorted(runs, key=lambda each: each.ended_s)[-wanted.limit :]

    def totals(self, wanted: HistoryFilter | None = None) -> list[UsageTotal]:
        wanted, now_s = wanted or HistoryFilter(), time.time()
        if wanted.by_labels:
            raise Unsupported("Slurm's accounting has no labels")
        by_owner: dict[tuple[str, str], list[tuple[float, EndedRun]]] = {}
        for run in (each for each in self._read(wanted, wanted.since_s) if each.started_s):
            ran_s = min(run.ended_s or now_s, wanted.until_s or now_s) - max(run.started_s, wanted.since_s)
            if ran_s >= 0:
                by_owner.setdefault((run.team, run.user), []).append((ran_s / 3600, run))

        def hours(runs: list[tuple[float, EndedRun]], resource: str) -> float:
            return sum(ran * run.requests.get(resource, 0) for ran, run in runs)

        return [
            UsageTotal(
                team=team,
                user=user,
                runs=len(runs),
                cpu_hours=hours(runs, CPU) / 1000,
                gpu_hours=hours(runs, GPU) / 1000,
                memory_gib_hours=hours(runs, MEMORY) / (1024 * MIB),
            )
            for (team, user), runs in by_owner.items()
        ]

    def _read(self, wanted: HistoryFilter, since_s: float) -> Iterator[EndedRun]:
        """The runs since `since_s`. A run that has not ended has an `ended_s` of 0."""
        if since_s > time.time():
            return
        flags = ["--allusers", "--duplicates", f"--starttime={_spelled(max(since_s, _DAY_S))}"]
        flags += [f"--endtime={_spelled(wanted.until_s)}"] if 0 < wanted.until_s < time.time() else []
        narrowing = {"accounts": wanted.team * (wanted.team != DEFAULT_TEAM), "name": wanted.mission}
        flags += (f"--{flag}={name}" for flag, name in narrowing.items() if _PLAIN.fullmatch(name))
        rows = rows_in(self._ask(sacct(_FIELDS, " ".join(flags))), _FIELDS)
        for run in (_run_of(each) for each in rows if each["State"] != REVOKED):
            if all(getattr(wanted, each) in ("", getattr(run, each)) for each in ("team", "user", "mission", "slot")):
                yield run


def _run_of(row: dict[str, str]) -> EndedRun:
    (job, _, task), state = row["JobID"].partition("_"), row["State"].partition(" ")[0]
    has_started, code = bool(row["AllocTRES"]), exit_code_in(row["ExitCode"])
    return EndedRun(
        index=whole(job),
        team=team_of(row["Account"]),
        mission=row["JobName"],
        module=MAIN,
        slot=(task or "0") * has_started,
        user=row["User"],
        user_verified=True,
        node=row["NodeList"] * has_started,
        end=_ENDS.get(state, RunEnd.FAILED),
        reason=f"Slurm job {row['JobID']}: {row['State']}",
        reason_code=ENDED.get(state, Reason.EXTERNAL),
        queued_s=whole(row["Submit"]),
        started_s=whole(row["Start"]) * has_started,
        ended_s=whole(row["End"]),
        exit_code=code if code or state == "COMPLETED" else None,
        requests=tres_in(row["AllocTRES"] or row["ReqTRES"])[0],
    )


def _spelled(moment_s: float) -> str:
    return f"{datetime.fromtimestamp(moment_s, UTC):%Y-%m-%dT%H:%M:%S}"
