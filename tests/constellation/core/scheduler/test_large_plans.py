"""A plan with many victims is committed in a later step than it is made in, and only if it still holds."""

import pytest

from constellation.core.changes.capsules import Finish
from orbit_api import Proposal, Restart
from tests.harness.making import Bench, job, mission, node

MEANWHILE = {
    "nothing": lambda bench: None,
    "a victim ends": lambda bench: bench.ledger.propose(Finish(bench.capsules("low")[0].key, succeeded=True)),
    "a node is cordoned": lambda bench: bench.apply([Proposal(node("n0", cpu=10, cordoned=True))]),
    "a node joins": lambda bench: bench.apply([Proposal(node("more", cpu=10))]),
    "urgent work arrives": lambda bench: bench.apply([Proposal(job("urgent", cpu=10, priority=9))]),
}


@pytest.mark.parametrize("event", MEANWHILE)
def test_what_happens_between_the_two_steps_is_allowed_for(event):
    low = mission("low", replicas=200, restart=Restart.NEVER)
    bench = Bench(*(node(f"n{number}", cpu=10) for number in range(20)), low)
    bench.apply([Proposal(mission("gang", replicas=150, gang=True, priority=5))])
    index = bench.ledger.index
    assert (bench.step(0), bench.ledger.index) == (True, index)
    MEANWHILE[event](bench)
    bench.settle(0)
    evicted = {"a victim ends": 149, "a node joins": 140, "urgent work arrives": 160}.get(event, 150)
    assert (bench.nodes_of("gang").count(""), bench.nodes_of("low").count("")) == (0, evicted)
    assert ("n0" in bench.nodes_of("gang")) == (event not in ("a node is cordoned", "urgent work arrives"))
