"""`Jobs` does what `orbit run --detach` does."""

import pytest

from orbit_api import Jobs, Labels, MissionState, OrbitError, Reason
from orbit_cli.demo.processes import wait_for
from tests.harness.making import quota
from tests.harness.rig import Rig


@pytest.fixture(autouse=True)
def own_state(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))


def test_it_waits_for_quota_in_the_constellation(rig):
    rig.agent()
    rig.apply(quota(requests_cpu=1))
    jobs = Jobs(rig.server.address)
    first, second = jobs.run(["sleep", "600"], cpu=1), jobs.run(["echo", "ran"], cpu=1)
    wait_for(lambda: second.status().reason_code is Reason.OVER_QUOTA, "the reason")
    assert second.status().state is MissionState.PENDING
    with pytest.raises(OrbitError, match="would exceed its quota"):
        jobs.run(["true"], cpu=2)
    first.cancel()
    assert (second.results(30), first.status().reason_code) == (["ran\n"], Reason.CANCELLED)


def test_a_name_is_used_once_and_a_chain_stays_in_one_constellation(lab):
    rigs = [Rig(lab, name=name) for name in "ab"]
    for rig, name in zip(rigs, "ab", strict=True):
        rig.agent(name)
        Jobs(rig.server.address).run(["true"], name=f"in-{name}")
    jobs = Jobs(*(each.server.address for each in rigs))
    with pytest.raises(OrbitError, match="in-b is already in b"):
        jobs.run(["true"], name="in-b")
    with pytest.raises(OrbitError, match="a chain stays in one Constellation"):
        jobs.run(["true"], after=["in-a", "in-b"])
    assert jobs.run(["true"], after=[jobs.get("in-b")]).address == rigs[1].server.address


def test_a_node_selector_does_not_send_a_command_to_a_node_that_runs_nothing(lab):
    server = lab.constellation("c")
    with pytest.raises(OrbitError, match="commands need a node that `orbit node run` has joined"):
        Jobs(server.address).run(["true"], node_selector=Labels({"kubernetes.io/os": "linux"}))


def test_the_downloads_of_a_job_that_failed_are_fetched_too(rig, tmp_path):
    rig.agent()
    job = Jobs(rig.server.address).run(["sh", "-c", "echo half >out; exit 3"], downloads=["out", "never"])
    assert job.wait(30).exit_code == 3
    with pytest.warns(UserWarning, match="left no 'never'"):
        assert job.download(tmp_path / "got") == [tmp_path / "got"]
    assert (tmp_path / "got/out").read_text() == "half\n"
