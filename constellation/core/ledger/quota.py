"""The quota check, which every change passes before it commits."""

from collections.abc import Sequence

from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from constellation.core.ledger.templates import Size, size_in
from orbit_api.model.proposals import Cause, Refusal, Refused
from orbit_api.rules.quota import MISSIONS, QuotaAmounts, exceeded
from orbit_api.rules.resources import add_to


def hard_limits(state: State, team: str) -> dict[str, int]:
    """The tightest of the team's quotas, by key."""
    hard: dict[str, int] = {}
    for quota in state.quotas.get(team, {}).values():
        hard |= {key: min(amount, hard.get(key, amount)) for key, amount in quota.hard.items()}
    return hard


def remaining(state: State, team: str) -> QuotaAmounts:
    used = state.charged.get(team, {})
    return QuotaAmounts({key: max(hard - used.get(key, 0), 0) for key, hard in hard_limits(state, team).items()})


def remaining_but_for_arrays(state: State, team: str) -> dict[str, int]:
    """Returns the quota that would remain once the current tasks of the team's arrays had ended."""
    used = dict(state.charged.get(team, {}))
    for admitted in (state.missions[key] for key in state.arrays if key.team == team):
        tasks = state.tasks_of(admitted)
        add_to(used, size_in(admitted.modules[0]).charge, -(tasks.pending | tasks.placed).bit_count())
    return {key: max(hard - used.get(key, 0), 0) for key, hard in hard_limits(state, team).items()}


def room_for(state: State, team: str, size: Size, most: int) -> int:
    """How many more capsules of this size the quota allows, up to `most`."""
    each = size.charge
    return min([most, *(left // each[key] for key, left in remaining(state, team).items() if each.get(key))])


def check_could_ever_start(state: State, team: str, capsules: Sequence[StoredCapsule]) -> None:
    """Refuses work that waits for quota if it would exceed the quota even with no other work in the team."""
    hard, describe = hard_limits(state, team), QuotaAmounts.describe
    asked = QuotaAmounts.total(each.size.charge.times(each.count) for each in capsules if hard)
    if keys := exceeded(asked, hard):
        over = "; ".join(f"{key} needs {describe(key, asked[key])}, of {describe(key, hard[key])}" for key in keys)
        asked, left, hard = (QuotaAmounts({key: n[key] for key in keys}) for n in (asked, remaining(state, team), hard))
        raise Refused(Refusal(Cause.OVER_QUOTA, f"team {team} would exceed its quota: {over}", asked, left, hard))


def check_quota(state: State, writes: Sequence[Write]) -> None:
    """Refuses writes whose net effect takes a team above a quota."""
    for team, growth in _growth(state, writes).items():
        left = remaining(state, team)
        if keys := exceeded(growth, left):
            hard, describe = hard_limits(state, team), QuotaAmounts.describe
            shortfalls = "; ".join(
                f"{key} needs {describe(key, growth[key])} more, with "
                f"{describe(key, state.charged.get(team, {}).get(key, 0))} of {describe(key, hard[key])} used"
                for key in keys
            )
            refusal = Refusal(
                Cause.OVER_QUOTA,
                f"team {team} would exceed its quota: {shortfalls}",
                asked=QuotaAmounts.total([{key: growth[key] for key in keys}]),
                remaining=QuotaAmounts({key: left[key] for key in keys}),
                hard=QuotaAmounts({key: hard[key] for key in keys}),
            )
            raise Refused(refusal)


def _growth(state: State, writes: Sequence[Write]) -> dict[str, dict[str, int]]:
    """For teams that have a quota: what the writes would add, by key."""
    growth: dict[str, dict[str, int]] = {}
    if not state.quotas:
        return growth
    for write in writes:
        record = write.record
        if isinstance(record, StoredCapsule) and record.team in state.quotas:
            sums = growth.setdefault(record.team, {})
            if (before := state.record_for(record.key)) and not before.finished:
                add_to(sums, before.size.charge, -before.shared_with(record))
            if not write.deleted and not record.finished:
                add_to(sums, record.size.charge, record.count)
                for run in state.charged_stopping(record.key) if state.stopping else ():
                    add_to(sums, run.capsule.size.charge, -1)
        elif isinstance(record, StoredMission) and record.key.team in state.quotas:
            added = (not write.deleted) - (record.key in state.missions)
            add_to(growth.setdefault(record.key.team, {}), {MISSIONS: added})
    return growth
