"""Who may call each of the plane's methods."""

from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.net.callers import READERS, Caller, Role, Rule
from orbit_api.net.local_accounts import Account
from orbit_api.v1 import fleet_pb2 as pb

_REPORTERS = frozenset({Role.CONSTELLATION})


def _reports_as_itself(caller: Caller, name: str) -> None:
    caller.must_be(name)
    caller.must_count_in(name)


def _may_register(caller: Caller, request: pb.RegisterRequest) -> None:
    _reports_as_itself(caller, request.summary.name)
    if request.HasField("consumption"):
        _reports_as_itself(caller, request.consumption.constellation)


def _may_ask(caller: Caller, question: pb.PlacementHintRequest) -> None:
    """Requires the caller to own each team in an intent, because intents change later hints and use budgets."""
    if question.intent_id:
        own = question.team or DEFAULT_TEAM
        is_a_part = question.team or question.needs or question.limits or not question.modules
        for team in {*[own] * bool(is_a_part), *(module.team or own for module in question.modules)}:
            caller.must_own(team, "make intents")


RULES = {
    "Register": Rule(_REPORTERS, _may_register),
    "RecordConsumption": Rule(_REPORTERS, lambda caller, request: _reports_as_itself(caller, request.constellation)),
    "PlacementHint": Rule(READERS, _may_ask, is_public=True),
    "ListConstellations": Rule(READERS),
    "GetConsumption": Rule(READERS),
}


def local_caller(account: Account) -> Caller:
    """Any account may read and ask for hints. Reports could mislead every user, so they need --allow-group."""
    if account.groups:
        return Caller(account=account.name)
    return Caller(
        Role.OPERATOR, account=account.name, advice="; start the plane with --allow-group, and one of its groups"
    )
