"""Makes a decision for each Autoscaler once a period, and keeps a one-sentence explanation of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fractions import Fraction

from constellation.core.changes.disruptions import Disruptions
from constellation.core.controllers.autoscaler.executor import execute
from constellation.core.controllers.autoscaler.pacing import Pacer, Step
from constellation.core.controllers.autoscaler.replicas import Blind, Reading, Target, Wish, wish_for
from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.timing import Timing
from orbit_api.model.execution import Usage
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Module
from orbit_api.model.records import CapsuleState
from orbit_api.model.scaling import Autoscaler, AutoscalerStatus, is_scalable
from orbit_api.rules.resources import CPU, Resources

_KEY_PREFIX = "autoscaler/"


@dataclass
class _Memory:
    status: AutoscalerStatus
    pacer: Pacer | None = None
    counted: dict[CapsuleKey, int] = field(default_factory=dict)  # The last sample of each capsule.
    changed_s: float = float("-inf")


class Autoscaling:
    def __init__(self, ledger: Ledger, timing: Timing) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._observations = ledger.state.observed
        self._timing = timing
        self._memories: dict[tuple[str, str], _Memory] = {}
        self._due: list[tuple[str, str]] = []
        self._round_s = float("-inf")
        self._saved = {key for key in ledger.checkpoints if key.startswith(_KEY_PREFIX)}
        self.on_change: Callable[[Autoscaler, str], None] = lambda _autoscaler, _decision: None
        for autoscaler in (each for named in self._state.autoscalers.values() for each in named.values()):
            self._resume(autoscaler)
        ledger.follow(self._observe)

    def tick(self, now_s: float) -> None:
        if now_s - self._round_s >= self._timing.collect_every_s and not self._due:
            self._round_s = now_s
            self._due = [(team, name) for team, named in self._state.autoscalers.items() for name in named]
            self._ledger.save([Checkpoint(key) for key in self._saved - set(map(_key_of, self._memories))])
            self._saved &= self._ledger.checkpoints.keys()

    def step(self) -> bool:
        """Decides for one Autoscaler. Returns whether one was due."""
        if not self._due or self._observations.unheard:  # Deciding without samples would only prolong a window.
            return False
        team, name = self._due.pop()
        if autoscaler := self._state.autoscalers.get(team, {}).get(name):
            memory = self._memories.setdefault((team, name), _Memory(AutoscalerStatus(team=team, name=name)))
            decision = self._decide(autoscaler, memory, self._round_s)
            memory.status = replace(memory.status, decision=decision)
            self._save(autoscaler, memory)
        return True

    def status(self, autoscaler: Autoscaler) -> AutoscalerStatus:
        team, name = autoscaler.team, autoscaler.name
        memory, found = self._memories.get((team, name)), self._find(autoscaler)
        status = memory.status if memory else AutoscalerStatus(team=team, name=name, decision="No decision yet.")
        return (
            replace(status, decision=found) if isinstance(found, str) else replace(status, replicas=found[1].replicas)
        )

    def _save(self, autoscaler: Autoscaler, memory: _Memory) -> None:
        self._saved.add(key := _key_of((autoscaler.team, autoscaler.name)))
        if memory.pacer is None:
            self._ledger.save([Checkpoint(key)])
            return
        changed_at = memory.status.last_change_at
        last_change = memory.status.last_change, changed_at and changed_at.timestamp()
        value = self._target_of(autoscaler), memory.pacer.saved(autoscaler, self._round_s), *last_change
        self._ledger.save([Checkpoint.of(key, value)])

    def _resume(self, autoscaler: Autoscaler) -> None:
        team, name = autoscaler.team, autoscaler.name
        if checkpoint := self._ledger.checkpoints.get(_key_of((team, name))):
            target, pacer, last_change, changed_s = checkpoint.value()
            if target == self._target_of(autoscaler):
                changed_at = changed_s and datetime.fromtimestamp(changed_s, UTC)
                status = AutoscalerStatus(
                    team=team,
                    name=name,
                    decision="No decision yet.",
                    last_change=last_change,
                    last_change_at=changed_at,
                )
                self._memories[team, name] = _Memory(status, Pacer.resumed(pacer, self._state.now_s))

    def _target_of(self, autoscaler: Autoscaler) -> str:
        """Returns an id for the scaled Module, which changes if the Mission is deleted and created again."""
        return "" if isinstance(found := self._find(autoscaler), str) else f"{found[0].created}/{found[1].name}"

    def _find(self, autoscaler: Autoscaler) -> tuple[StoredMission, Module] | str:
        """Returns the Mission and Module that the Autoscaler scales, or a message saying why it is idle."""
        admitted = self._state.missions.get(autoscaler.mission_key)
        if admitted is None:
            return f"Idle: there is no Mission {autoscaler.mission_key.name}."
        module = autoscaler.module_in(admitted.mission)
        if module is None:
            return f"Idle: `module` must be one of {', '.join(each.name for each in admitted.modules)}."
        if not is_scalable(admitted.mission, module):
            return "Idle: a job, a gang or a per-node Module is not autoscaled."
        if not module.replicas:
            return "Idle: the Module was scaled to 0, which turns autoscaling off."
        return admitted, admitted.module(module.name)

    def _decide(self, autoscaler: Autoscaler, memory: _Memory, now_s: float) -> str:
        if isinstance(found := self._find(autoscaler), str):
            memory.pacer = None
            return found
        admitted, module = found
        current = module.replicas
        if memory.pacer is None:
            memory.pacer = Pacer(current, now_s)
            return f"Watching {current} replicas."
        capsules = [
            c for c in self._state.capsules_of(admitted.key).values() if c.module == module.name and not c.finished
        ]
        wish, why = _largest(self._wishes(autoscaler, current, self._fresh(capsules, memory, now_s)), current)
        step = memory.pacer.step(autoscaler, current, wish, now_s)
        if step.replicas < current:
            fewest, budget = Disruptions(self._state).fewest_replicas(admitted.key, module)
            step = Step(min(fewest, current), f"DisruptionBudget {budget}") if step.replicas < fewest else step
        if step.replicas != current:
            done = execute(self._ledger, admitted, module.name, step.replicas)
            step = done if done.held_by else step
        held = f"; {wish} are wanted, held back by {step.held_by}" if step.held_by and wish != step.replicas else ""
        if step.replicas == current:
            return f"Stays at {current}: {why}{held}."
        decision = f"Scaled from {current} to {step.replicas}: {why}{held}."
        memory.pacer.changed(step.replicas - current, now_s)
        memory.changed_s = now_s
        self.on_change(autoscaler, decision)
        memory.status = replace(memory.status, last_change=decision, last_change_at=datetime.fromtimestamp(now_s, UTC))
        return decision

    def _fresh(self, capsules: list[StoredCapsule], memory: _Memory, now_s: float) -> dict[StoredCapsule, Usage | None]:
        """Returns each capsule's sample, or None if it is stale, already counted, or older than the last change."""
        fresh: dict[StoredCapsule, Usage | None] = dict.fromkeys(capsules)
        counted = {}
        for capsule in capsules:
            if usage := self._observations.usage_of(capsule, now_s):
                counted[capsule.key], age_s = usage.sample, usage.age.total_seconds()
                is_recent = age_s <= self._timing.stale_after_s and now_s - age_s > memory.changed_s
                if is_recent and memory.counted.get(capsule.key) != usage.sample:
                    fresh[capsule] = usage
        memory.counted = counted
        return fresh

    def _wishes(
        self, autoscaler: Autoscaler, current: int, samples: dict[StoredCapsule, Usage | None]
    ) -> Iterator[tuple[Wish | Blind, str]]:
        tolerances = [
            Fraction(str(autoscaler.tolerance if pace.tolerance is None else pace.tolerance))
            for pace in (autoscaler.up, autoscaler.down)
        ]
        targets = [(name, Target(percent, True)) for name, percent in autoscaler.percent_targets.items()]
        for name, target in targets + [(name, Target(mean, False)) for name, mean in autoscaler.average.items()]:
            readings = [self._reading(capsule, usage, name) for capsule, usage in samples.items()]
            wish = wish_for(target, readings, current, *tolerances)
            if isinstance(wish, Blind):
                yield wish, f"{name} {wish}"
            elif target.is_share:
                yield wish, f"{name} is at {wish.level}% of its request, for a target of {target.amount}%"
            else:
                level, amount = (Resources.describe(name, each) for each in (wish.level, target.amount))
                yield wish, f"{name} is at {level} a capsule, for a target of {amount}"

    def _reading(self, capsule: StoredCapsule, usage: Usage | None, resource: str) -> Reading:
        report = self._observations.report_on(capsule)
        unstarted = capsule.pending or (report is not None and report.state is CapsuleState.PLACED)
        warming_up = resource == CPU and usage is not None and usage.warming_up
        used = None if usage is None else usage.cpu_milli if resource == CPU else usage.memory_bytes
        return Reading(capsule.requests.get(resource), used, unready=unstarted or warming_up)

    def _observe(self, changes: Changes) -> None:
        """Forgets an Autoscaler's history when its target changes or is deleted. The history is for one Module."""
        for write in changes.others if self._memories else ():
            if not isinstance(now := write.record, Autoscaler) or not (before := write.before):
                continue
            if write.deleted or (now.mission_key, now.module) != (before.mission_key, before.module):
                self._memories.pop((now.team, now.name), None)
        for gone in (each.record for each in changes.missions if each.deleted) if self._memories else ():
            for each in self._state.autoscalers_of(gone.key):
                self._memories.pop((each.team, each.name), None)


def _key_of(team_and_name: tuple[str, str]) -> str:
    return _KEY_PREFIX + "/".join(team_and_name)


def _largest(wishes: Iterator[tuple[Wish | Blind, str]], current: int) -> tuple[int, str]:
    """Returns the largest wanted count. A target that cannot be evaluated blocks scaling down, but not scaling up."""
    counts = [(current if isinstance(wish, Blind) else wish.replicas, why) for wish, why in wishes]
    return max(counts, key=lambda each: each[0])
