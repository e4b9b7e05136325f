"""What must hold of a ledger after every commit, counted again from the records alone."""

from collections import Counter

from tests.harness.making import all_capsules

TEAMS = ("a", "b")


def charges(state):
    live = [capsule for capsule in all_capsules(state) if not capsule.finished]
    keys = {capsule.key for capsule in live}
    live += [run.capsule for run in state.stopping.all() if run.capsule.key not in keys]
    return {
        (team, key): sum(
            capsule.requests.get("cpu", 0) if key != "pods" else 1 for capsule in live if capsule.team == team
        )
        for team in TEAMS
        for key in ("requests.cpu", "pods")
    }


def check_ledger(state, charged_before):
    capsules = list(all_capsules(state))
    assert len(capsules) == state.capsule_count == sum(each.count for each in state.all_records())  # None overlap.
    assert not any(each.node or state.stopping.of_capsule(each.key) for each in state.all_records() if each.count > 1)
    assert state.pending.get("pods", 0) == sum(each.pending for each in capsules)
    assert all(capsule.node in state.nodes for capsule in capsules if capsule.holds_room)
    for name, each in state.nodes.items():
        used, devices = Counter(), Counter()
        for capsule in capsules:
            if capsule.node == name and capsule.holds_room:
                used.update({**capsule.requests, "pods": 1})
                devices.update({device: capsule.requests["gpu"] // len(capsule.gpus) for device in capsule.gpus})
        assert all(amount <= each.allocatable.get(resource, 0) for resource, amount in used.items())
        assert all(amount <= 1000 and device < each.allocatable["gpu"] // 1000 for device, amount in devices.items())
        assert sum(devices.values()) == used["gpu"]
        for run in state.stopping.on(name):
            used.update({**run.capsule.requests, "pods": 1})
        kept = +Counter({resource: min(amount, each.allocatable.get(resource, 0)) for resource, amount in used.items()})
        requested = state.requested_on(name)
        if state.stopping.on(name):  # A preemptor may have the very device that one of those still uses.
            assert requested.pop("gpu", 0) <= kept.pop("gpu", 0)
        assert requested == kept
    schedulable = [name for name, each in state.nodes.items() if each.schedulable]
    assert state.used == sum((Counter(state.requested_on(name)) for name in schedulable), Counter())
    for (team, key), charged in charges(state).items():
        assert state.charged.get(team, {}).get(key, 0) == charged
        for each in state.quotas.get(team, {}).values():
            is_replacing = any(run.team == team for run in state.stopping.all())
            assert is_replacing or charged <= max(each.hard[key], charged_before[team, key])
    for key, admitted in state.missions.items():
        if admitted.mission.gang:
            assert len({each.pending for each in state.capsules_of(key).values() if not each.finished}) <= 1


def stored_part(ledger):
    """All that a journal must give back."""
    return (
        ledger.index,
        vars(ledger.state) | {"now_s": None, "_running_shares": None, "observed": None, "_last_counted": None},
        set(ledger.use),
        ledger.checkpoints,
        list(ledger.history.unarchived),
    )
