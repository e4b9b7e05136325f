"""The usage history of each Module in a Constellation. It is saved now and then, so a restart loses only minutes."""

import heapq
from collections.abc import Iterator

from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.sizing.advice import advise
from constellation.core.sizing.usage_history import UsageHistory
from constellation.core.timing import Timing
from orbit_api.model.agents import RunReport
from orbit_api.model.keys import MissionKey, ModuleKey
from orbit_api.model.scaling import Recommendation
from orbit_api.rules.resources import MEMORY

_KEY_PREFIX = "usage/"
_SAVE_AFTER_SAMPLES = 4
_BYTES_A_SAMPLE = 200  # A larger history is saved less often, so that all cost the journal the same.
_SAVED_A_TICK = 20


class Recommender:
    def __init__(self, ledger: Ledger, timing: Timing) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._timing = timing
        self._histories: dict[
            MissionKey, dict[str, UsageHistory | None]
        ] = {}  # None is a history that is not unpacked yet.
        self._unsaved: set[ModuleKey] = set()
        self._save_times: list[tuple[float, ModuleKey]] = []
        self._forgotten: list[str] = []
        for name in (each for each in ledger.checkpoints if each.startswith(_KEY_PREFIX)):
            key = ModuleKey(*name.split("/")[1:4])
            if name == self._checkpoint_key(key):
                self._histories.setdefault(MissionKey(*key[:2]), {})[key.module] = None
            else:
                self._forgotten.append(name)
        ledger.follow(self._observe)

    def note(self, capsule: StoredCapsule, before: RunReport | None, report: RunReport, now_s: float) -> None:
        """Records the usage sample and the OOM kills that are new since the run's previous report."""
        history = self._history_of(key := capsule.module_key)
        usage, last = report.execution.usage, before.execution.usage if before else None
        if usage and not (last and last.sample == usage.sample):
            cpu_milli = None if usage.warming_up else usage.cpu_milli
            history.add(now_s, cpu_milli, usage.memory_bytes, usage.peak_memory_bytes)
            self._save_later(key, now_s)
        # Without a previous report, as after a restart, a known kill would otherwise look like a new kill.
        kills = (
            before.execution.oom_kills if before else report.execution.oom_kills * bool(history.killed_at_bytes(now_s))
        )
        if report.execution.oom_kills > kills:
            history.add_oom_kill(now_s, capsule.limits.get(MEMORY) or (usage.peak_memory_bytes if usage else 0))
            self._unsaved.add(key)
            heapq.heappush(self._save_times, (now_s, key))

    def tick(self, now_s: float) -> None:
        checkpoints, self._forgotten = list(map(Checkpoint, self._forgotten)), []
        for _ in range(_SAVED_A_TICK):
            if not self._save_times or self._save_times[0][0] > now_s:
                break
            if (key := heapq.heappop(self._save_times)[1]) in self._unsaved:
                self._unsaved.remove(key)
                checkpoints.append(Checkpoint.of(self._checkpoint_key(key), self._history_of(key).saved()))
        self._ledger.save(checkpoints)

    def missions(self, team: str, name: str) -> list[MissionKey]:
        """Returns the Missions that have a usage history, filtered by `team` and `name` if they are given."""
        return [key for key in self._histories if team in ("", key.team) and name in ("", key.name)]

    def recommendations(self, key: MissionKey, now_s: float, risk_percent: float = 0.0) -> Iterator[Recommendation]:
        for name in self._histories.get(key, {}):
            envelope = self._state.missions[key].module(name).envelope
            about = Recommendation(
                name=key.name,
                team=key.team,
                module=name,
                current_requests=envelope.requests,
                current_limits=envelope.limits,
            )
            yield advise(about, self._history_of(ModuleKey(*key, name)), now_s, risk_percent)

    def _history_of(self, key: ModuleKey) -> UsageHistory:
        histories = self._histories.setdefault(MissionKey(*key[:2]), {})
        if (history := histories.get(key.module)) is None:
            saved = self._ledger.checkpoints[self._checkpoint_key(key)] if key.module in histories else None
            history = histories[key.module] = UsageHistory.resumed(saved.value()) if saved else UsageHistory()
        return history

    def _save_later(self, key: ModuleKey, now_s: float) -> None:
        if key not in self._unsaved:
            saved = self._ledger.checkpoints.get(self._checkpoint_key(key))
            samples = max(len(saved.data) / _BYTES_A_SAMPLE if saved else 0, _SAVE_AFTER_SAMPLES)
            self._unsaved.add(key)
            heapq.heappush(self._save_times, (now_s + samples * self._timing.collect_every_s, key))

    def _checkpoint_key(self, key: ModuleKey) -> str:
        """Returns the key of the Module's checkpoint, or "" if the Module is gone."""
        admitted = self._state.missions.get(MissionKey(*key[:2]))
        return _key_in(admitted, key.module) if admitted and any(m.name == key.module for m in admitted.modules) else ""

    def _observe(self, changes: Changes) -> None:
        for write in changes.missions if self._histories else ():
            if histories := self._histories.get((admitted := write.record).key):
                for name in histories.keys() - (() if write.deleted else {each.name for each in admitted.modules}):
                    del histories[name]
                    self._unsaved.discard(ModuleKey(*admitted.key, name))
                    self._forgotten.append(_key_in(admitted, name))
                if not histories:
                    del self._histories[admitted.key]


def _key_in(admitted: StoredMission, module: str) -> str:
    """Returns a Module's checkpoint key, which changes if the Mission is deleted and created again."""
    return f"{_KEY_PREFIX}{admitted.key}/{module}/{admitted.created}"
