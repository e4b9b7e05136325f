"""Each team's usage compared with its FairShare: its weight, its guarantee and its maximum."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule
from constellation.core.scheduler.work import Account, Work, limit_of
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.policy import FairShare
from orbit_api.rules.resources import PODS, Resources, add_to

_EQUAL = FairShare()
_LOOK_AHEAD_S = 60.0  # Running work is charged this much in advance, so that a start affects the order at once.


class _Counted(NamedTuple):
    account: Account
    amounts: Mapping[str, int]
    end_s: float


class Shares:
    """For each team at its maximum, `first_in_line` holds the work that gets the team's next free room.

    Otherwise the team's small jobs would take each bit of room before there was enough for a large job.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.first_in_line: dict[str, Work] = {}
        self._use = ledger.use
        self._state = ledger.state
        self._pretended: dict[str, dict[str, int]] = {}
        # Kept only for teams with a per-user maximum.
        self._of_users: dict[Account, dict[str, int]] = {}
        self._counted: dict[CapsuleKey, _Counted] = {}

    @property
    def has_any(self) -> bool:
        """Whether any team has a FairShare."""
        return bool(self._state.fair_shares)

    def of(self, team: str) -> FairShare:
        return self._state.fair_shares.get(team, _EQUAL)

    def running(self, team: str) -> Mapping[str, int]:
        return self._pretended.get(team) or self._state.running.get(team, {})

    def running_share(self, team: str) -> float:
        pretended = self._pretended.get(team)
        return self._state.dominant_share(pretended) if pretended else self._state.running_share(team)

    def weighted_use(self, team: str) -> float:
        return (self._use.of(team) + self.running_share(team) * _LOOK_AHEAD_S) / self.of(team).weight

    def teams_with_work(self) -> list[str]:
        return [team for team, charged in self._state.charged.items() if PODS in charged]

    def pretend_started(self, team: str, amounts: Mapping[str, int], times: int = 1) -> None:
        """Counts work as running before it is committed to the ledger."""
        if team not in self._pretended:
            self._pretended[team] = dict(self.running(team))
        add_to(self._pretended[team], amounts, times)

    def stop_pretending(self) -> None:
        self._pretended.clear()

    def is_guaranteed(self, team: str, asked: Mapping[str, int]) -> bool:
        """Whether work that is yet to start would be within its team's guarantee."""
        guaranteed = self.of(team).guaranteed
        return bool(guaranteed) and _is_covered(asked, self._left(team, guaranteed, asked))

    def is_overdrawn(self, team: str, amounts: Mapping[str, int]) -> bool:
        """Whether the team's guarantee covers none of these resources, or the team exceeds it for one of them."""
        return not _is_covered(amounts, self._left(team, self.of(team).guaranteed))

    def guarantees_left(self) -> dict[str, dict[str, int]]:
        shares = self._state.fair_shares
        return {team: self._left(team, each.guaranteed) for team, each in shares.items() if each.guaranteed}

    def most_left(self) -> dict[str, dict[str, int]]:
        return {team: self._left(team, each.most) for team, each in self._state.fair_shares.items() if each.most}

    def could_ever_run(self, work: Work) -> bool:
        share = self.of(work.account.team)
        return all(
            work.total.get(name, 0) <= most for name, most in (*share.most.items(), *share.most_per_user.items())
        )

    def count_by_user(self, capsules: Iterable[StoredCapsule], sign: int) -> None:
        """Counts capsules that were placed (`sign` 1) or have left (-1). Counting a capsule twice is harmless."""
        for capsule in capsules:
            if counted := self._counted.pop(capsule.key, None):
                add_to(self._of_users[counted.account], counted.amounts, -1)
                if not self._of_users[counted.account]:
                    del self._of_users[counted.account]
            if sign > 0 and self.of(capsule.team).most_per_user:
                admitted = self._state.missions[capsule.mission_key]
                account, end_s = (
                    Account(capsule.team, admitted.user),
                    capsule.placed_s + limit_of(admitted.module_of(capsule)),
                )
                self._counted[capsule.key] = _Counted(account, capsule.size.amounts, end_s)
                add_to(self._of_users.setdefault(account, {}), capsule.size.amounts)

    @property
    def counts_users(self) -> bool:
        return bool(self._counted or self._state.fair_shares)

    def held_by(self, account: Account, resource: str) -> list[tuple[float, int]]:
        """As `Running.held_by`, for one user."""
        own = (each for each in self._counted.values() if each.account == account and resource in each.amounts)
        return [(each.end_s, each.amounts[resource]) for each in own]

    def users_most_left(self) -> dict[Account, dict[str, int]]:
        """Returns how much of the per-user maximum is left, for each user who runs anything."""
        return {
            account: {name: most - running.get(name, 0) for name, most in self.of(account.team).most_per_user.items()}
            for account, running in self._of_users.items()
        }

    def why_not_its_user(self, work: Work) -> str:
        team, user = work.account
        for name, most in self.of(team).most_per_user.items():
            running, asked = self._of_users.get(work.account, {}).get(name, 0), work.total.get(name, 0)
            if asked and running + asked > most:
                bound = f"each user of team {team} may run {name} {Resources.describe(name, most)} at most"
                if asked > most:
                    return f"{bound}, and this alone needs {Resources.describe(name, asked)}"
                return f"{bound}, and {user} runs {Resources.describe(name, running)}"
        return ""

    def why_not(self, work: Work) -> str:
        """Returns why the team's or the user's maximum blocks the work now, or "" if neither does."""
        team = work.account.team
        for name, most in self.of(team).most.items():
            if not (asked := work.total.get(name, 0)):
                continue
            bound = f"team {team} may run {name} {Resources.describe(name, most)} at most"
            running, first = self.running(team).get(name, 0), self.first_in_line.get(team)
            if asked > most:
                return f"{bound}, and this alone needs {Resources.describe(name, asked)}"
            if running + asked > most:
                return f"{bound}, and runs {Resources.describe(name, running)}"
            is_behind = first is not work and first and first.priority >= work.priority
            if first and is_behind and running + asked + first.total.get(name, 0) > most:
                return f"{bound}, and {first.mission} is next"
        return self.why_not_its_user(work)

    def _left(self, team: str, bound: Resources, more: Mapping[str, int] = Resources()) -> dict[str, int]:
        running = self.running(team)
        return {name: amount - running.get(name, 0) - more.get(name, 0) for name, amount in bound.items()}


def _is_covered(amounts: Mapping[str, int], left: Mapping[str, int]) -> bool:
    """Whether a guarantee covers work: the work requests a guaranteed resource, and no such resource is overdrawn."""
    relevant = [amount for name, amount in left.items() if amounts.get(name)]
    return bool(relevant) and min(relevant) >= 0
