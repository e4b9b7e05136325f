"""Takes each rollout a step further whenever it may be able to move."""

from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.ledger.rollout import Roll
from constellation.core.observations import Observations
from orbit_api.model.keys import MissionKey
from orbit_api.model.records import AdmittedMission


class Rollouts:
    def __init__(self, ledger: Ledger, observations: Observations) -> None:
        self._ledger = ledger
        self._observations = observations
        # For each Mission under way: what held back each of its Modules last time.
        self._under_way: dict[MissionKey, dict[str, str]] = {
            key: {} for key, admitted in ledger.state.missions.items() if admitted.outgoing
        }
        self._due = dict.fromkeys(self._under_way)
        ledger.follow(self._observe)

    def tick(self) -> None:
        """Makes every rollout due. Readiness is not in the ledger, so no commit tells when one can move."""
        self._due |= dict.fromkeys(self._under_way)

    def step(self) -> bool:
        """Looks at one Mission. Returns whether there was one."""
        if not self._due:
            return False
        key, _ = self._due.popitem()
        held_back, capsules = self._under_way[key], self._ledger.state.capsules_of(key)
        ready = {each for each, capsule in capsules.items() if self._observations.is_ready(capsule)}
        for module in dict.fromkeys(each.module.name for each in self._ledger.state.missions[key].outgoing):
            refusal = self._ledger.propose(Roll(key, module, ready)).refusal
            held_back[module] = refusal.message if refusal else ""
        return True

    def progress(self, admitted: AdmittedMission, module: str) -> str:
        if all(each.module.name != module for each in admitted.outgoing):
            return ""
        own = [each for each in self._ledger.state.capsules_of(admitted.key).values() if each.module == module]
        new = [each for each in own if each.revision == admitted.revision(module)]
        ready = sum(map(self._observations.is_ready, new))
        counts = f"{ready} of {len(new)} new capsules are ready, {len(own) - len(new)} old remain"
        why = self._under_way[admitted.key].get(module)
        return f"{counts}; held back by quota: {why}" if why else counts

    def _observe(self, entry: Entry) -> None:
        for event in entry.commit.events:
            if not isinstance(admitted := event.record, AdmittedMission):
                continue
            if admitted.outgoing and not event.deleted:
                self._under_way[admitted.key], self._due[admitted.key] = {}, None
            else:
                self._under_way.pop(admitted.key, None)
                self._due.pop(admitted.key, None)
