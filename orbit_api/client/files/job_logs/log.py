"""What was read from job logs."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from orbit_api.model.keys import MAIN
from orbit_api.model.mission import Mission, Module, Restart
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.resources import Resources


class LoggedJob(NamedTuple):
    """`submit_s` is on the log's own clock. `run_s` may be above the Mission's time limit, which then cuts it short."""

    mission: Mission
    submit_s: float
    run_s: float


@dataclass
class JobLog:
    """`left_out` counts the records that cannot be replayed as jobs, by reason."""

    jobs: list[LoggedJob] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def add(self, job: LoggedJob) -> None:
        if len(self.jobs) == limits.LOGGED_JOBS:
            raise InvalidInput(f"is past the limit of {limits.LOGGED_JOBS:,} jobs")
        self.jobs.append(job)

    @property
    def notes(self) -> list[str]:
        counts = ", ".join(f"{count} {reason}" for reason, count in self.left_out.most_common())
        return [*(f"warning: {each}" for each in self.warnings), *([f"left out: {counts}"] if counts else [])]


@lru_cache(maxsize=4096)
def job_module(requests: Resources, replicas: int, time_limit_s: float, name: str = MAIN) -> Module:
    return Module(name=name, requests=requests, replicas=replicas, time_limit_s=time_limit_s, restart=Restart.NEVER)
