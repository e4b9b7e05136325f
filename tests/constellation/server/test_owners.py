"""What a team may not change, because an operator's work reads it."""

import pytest

from constellation.core.changes.nodes import JoinNode
from constellation.core.ledger.records import Author
from constellation.server.access import check_changes
from orbit_api import ConfigMap, Denied, Kind, Mission, Proposal, Ref
from orbit_api.model.secrets import EnvSource
from orbit_api.net.callers import Caller, Role
from orbit_api.rules.constraints import Ability
from tests.harness.making import Bench, key, module, node, task


@pytest.mark.parametrize("first", ["nothing", "cancel", "add a Module"])
def test_a_team_cannot_change_what_runs_under_an_operators_account(first):
    reader = task("job", payload={"env_from": (EnvSource(config_map="settings"),)})
    bench = Bench(ConfigMap(name="settings"), reader)
    bench.do(JoinNode(node("n", agent="x", abilities=(Ability.OPERATORS_ONLY,))))
    if first == "cancel":
        bench.cancel(key("job"))
    elif first == "add a Module":
        wider = Mission(name="job", modules=(*reader.modules, module(name="more")))
        list(bench.apply_in_parts([Proposal(wider)], Author("", "bob", is_team=True)))
    with pytest.raises(Denied, match="an operator's"):
        check_changes(Caller(Role.TEAM, "default", user="bob"), [(Ref(Kind.CONFIG_MAP, "settings"), None)], bench.state)
