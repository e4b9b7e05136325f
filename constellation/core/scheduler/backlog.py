"""Counts the completions and tasks that jobs have yet to start. They are waiting, but have no capsules yet."""

from typing import NamedTuple

from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Module
from orbit_api.rules.resources import add_to
from orbit_api.rules.waits import UNLIMITED_S


class Unstarted(NamedTuple):
    module: Module
    completions: int


class Backlog:
    """Unstarted completions, by Mission and Module in `jobs`.

    Jobs that are held, deferred or paused at 0 replicas are left out, because they do not wait for room. `by_team` sums
    the requests, and `resource_seconds` sums the requests multiplied by their time limits.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.jobs: dict[MissionKey, dict[str, Unstarted]] = {}
        self.by_team: dict[str, dict[str, int]] = {}
        self.resource_seconds: dict[str, int] = {}
        self._state = ledger.state
        for key in ledger.state.tasks:
            self._recount(key)
        ledger.follow(self._observe)

    def _observe(self, changes: Changes) -> None:
        if (tasks := self._state.tasks) or self.jobs:
            made = (each.record.mission_key for each in changes.capsules if each.before is None or each.deleted)
            for key in dict.fromkeys([*(each.record.key for each in changes.missions), *made]):
                if key in tasks or key in self.jobs:
                    self._recount(key)

    def _recount(self, key: MissionKey) -> None:
        for job in list(self.jobs[key].values()) if key in self.jobs else ():
            self._add(key, job.module, -job.completions)
        if key not in self._state.tasks:
            return
        admitted = self._state.missions[key]
        if not (admitted.deferred or admitted.stop_reason or admitted.is_held or admitted.template.schedule):
            for module in (each for each in admitted.modules if each.replicas):
                self._add(key, module, self._state.unmade(admitted, module).bit_count())

    def _add(self, key: MissionKey, module: Module, count: int) -> None:
        jobs, team = self.jobs.setdefault(key, {}), self.by_team.setdefault(key.team, {})
        before = jobs.pop(module.name, Unstarted(module, 0)).completions
        if before + count:
            jobs[module.name] = Unstarted(module, before + count)
        amounts = module.envelope.demand.amounts
        add_to(team, amounts, count)
        add_to(self.resource_seconds, amounts, count * round(module.time_limit_s or UNLIMITED_S))
        if not jobs:
            del self.jobs[key]
        if not team:
            del self.by_team[key.team]
