"""The usage history of each Module in a Constellation. Like all that agents report, it is in memory only."""

from collections.abc import Iterator

from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.sizing.advice import advise
from constellation.core.sizing.history import History
from orbit_api.model.agents import RunReport
from orbit_api.model.keys import MissionKey
from orbit_api.model.records import AdmittedMission, Capsule
from orbit_api.model.scaling import Recommendation
from orbit_api.rules.resources import MEMORY


class Recommender:
    def __init__(self, ledger: Ledger) -> None:
        self._state = ledger.state
        self._histories: dict[MissionKey, dict[str, History]] = {}
        ledger.follow(self._observe)

    def note(self, capsule: Capsule, before: RunReport | None, report: RunReport, now_s: float) -> None:
        """Takes what is new since the run's report before."""
        histories = self._histories.setdefault(capsule.mission_key, {})
        history = histories.get(capsule.module) or histories.setdefault(capsule.module, History())
        usage, last = report.execution.usage, before.execution.usage if before else None
        if usage and not (last and last.sample == usage.sample):
            cpu_milli = None if usage.warming_up else usage.cpu_milli
            history.add(now_s, cpu_milli, usage.memory_bytes, usage.peak_memory_bytes)
        if report.execution.oom_kills > (before.execution.oom_kills if before else 0):
            history.add_oom_kill(now_s, capsule.limits.get(MEMORY) or (usage.peak_memory_bytes if usage else 0))

    def missions(self, team: str, name: str) -> list[MissionKey]:
        """Those that have run, narrowed by whichever of the two is given."""
        return [key for key in self._histories if team in ("", key.team) and name in ("", key.name)]

    def recommendations(self, key: MissionKey, now_s: float) -> Iterator[Recommendation]:
        for name, history in self._histories.get(key, {}).items():
            envelope = self._state.missions[key].module(name).envelope
            about = Recommendation(
                name=key.name,
                team=key.team,
                module=name,
                current_requests=envelope.requests,
                current_limits=envelope.limits,
            )
            yield advise(about, history, now_s)

    def _observe(self, entry: Entry) -> None:
        for event in entry.commit.events if self._histories else ():
            if isinstance(admitted := event.record, AdmittedMission) and admitted.key in self._histories:
                histories = self._histories.pop(admitted.key)
                if not event.deleted:
                    names = {module.name for module in admitted.modules}
                    self._histories[admitted.key] = {name: each for name, each in histories.items() if name in names}
