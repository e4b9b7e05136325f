"""A report may name runs as unchanged. The Constellation then knows all that a whole report would have told it."""

from datetime import timedelta

import pytest

from orbit_api import Execution, InvalidInput, Kind, Ref
from orbit_api.model.execution import Usage
from tests.harness.making import all_capsules, work
from tests.harness.pretend import PretendCluster


@pytest.fixture
def cluster():
    cluster = PretendCluster(1)
    cluster.put(work("web", "serve"))
    cluster.seen = lambda _: {"execution": Execution(ready=True, usage=Usage(cpu_milli=5)), "over_in_s": 100.0}
    (cluster.name,) = cluster.machines
    cluster.report(cluster.name, session="a", sequence=1)
    return cluster


def report_unchanged(cluster, capsule, **fields):
    cluster.report(cluster.name, **{"session": "a", "runs": (), "unchanged": (cluster.run_id(capsule),)} | fields)


def test_what_was_said_of_an_unchanged_run_stands_and_grows_older(cluster):
    (capsule,), observed = all_capsules(cluster.state), cluster.state.observed
    over_by_s = observed.over_by_s(capsule)
    for sequence in (2, 3):
        cluster.now_s += 2
        report_unchanged(cluster, capsule, sequence=sequence)
    assert observed.report_on(capsule).execution.ready
    assert observed.usage_of(capsule, cluster.now_s) == Usage(cpu_milli=5, age=timedelta(seconds=4))
    assert observed.over_by_s(capsule) == over_by_s


@pytest.mark.parametrize("fields", [{"sequence": 3}, {"sequence": 2, "session": "b"}])
def test_one_that_follows_a_lost_report_is_refused(cluster, fields):
    with pytest.raises(InvalidInput, match="did not receive"):
        report_unchanged(cluster, *all_capsules(cluster.state), **fields)


def test_a_deleted_run_that_is_named_as_unchanged_keeps_its_room(cluster):
    (capsule,) = all_capsules(cluster.state)
    cluster.delete(Ref(Kind.MISSION, "web"))
    report_unchanged(cluster, capsule, sequence=2)
    assert cluster.state.stopping
    cluster.report(cluster.name, session="a", sequence=3, runs=())
    assert not cluster.state.stopping
