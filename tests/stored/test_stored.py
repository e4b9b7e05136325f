import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from constellation.agent.agent import Agent
from constellation.agent.host import Host
from constellation.agent.logs import read_log
from constellation.agent.store import Store
from constellation.core.cluster import Cluster
from constellation.core.queries import Selection
from constellation.journal.etcd.client import put
from constellation.journal.etcd.journal import EtcdJournal
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Proposal, read_files
from orbit_api.client.submit.state.store import ClientState
from orbit_api.model.keys import MissionKey
from orbit_api.primitives import limits
from tests.harness.making import mission, take_snapshot

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(each.name for each in HERE.glob("format-*")))
def stored(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / request.param)


def check_whole(ledger, stored):
    """It is not served, or the finished job would be swept away as it ages."""
    snapshot = take_snapshot(Cluster(ledger), Selection())
    held = [*snapshot.quotas, *snapshot.limit_ranges, *snapshot.priority_classes, *snapshot.autoscalers]
    held += [*snapshot.fair_shares, *(each.mission for each in snapshot.missions)]
    declared, *specs = read_files(HERE / "cluster.yaml").specs
    if stored.name != "format-1":
        specs += read_files(HERE / "since-format-2.yaml").specs
        (doubt,) = ledger.state.capsules_of(MissionKey("bio", "doubt")).values()
        assert (doubt.pending, doubt.unaccounted, ledger.state.module_of(doubt).time_limit_s) == (True, True, 3600)
        assert (doubt.queued_s > 0, ledger.use.of("bio") > 0) == (True, True)
    assert [each for each in specs if each not in held] == []
    assert [(each.name, bool(each.agent)) for each in snapshot.nodes] == [("n1", True), ("declared", False)]
    assert (snapshot.nodes[1].allocatable, snapshot.nodes[1].taints) == (declared.allocatable, declared.taints)
    capsules = {each.name: each for each in snapshot.capsules}
    places = sorted((each.node, each.gpus) for each in capsules.values() if each.team == "ml")
    assert places == [("", ()), ("declared", (0,)), ("declared", (1,))]
    assert (capsules["train-0"].requests["memory"], capsules["job-0"].execution.exit_code) == (64 << 20, 3)
    assert sorted(each.subject for each in ledger.receipts) == [
        "apply Mission default/job",
        "apply Mission default/sent",
    ]
    return capsules


def test_a_data_directory_and_its_agents(stored):
    with closing(SqliteJournal(stored / "data", "lab")) as journal, closing(Store(stored / "agent", "n1")) as store:
        capsules = check_whole(ledger := journal.load(), stored)
        cluster, machine = Cluster(ledger, identity=journal.head), ledger.state.nodes["n1"]
        agent = Agent(machine, store, Host(user="", work_dir=str(stored), log_bytes=1 << 20), None, 0)
        assert store.agent_id == machine.agent
        assert [each.run_id for each in agent.report(0).runs] == [cluster.run_id(capsules["web-0"])]
        pieces = read_log(agent.find(cluster.run_id(capsules["job-0"])).folder.log, 0, ["main"]).pieces
        assert sorted((each.stderr, each.data) for each in pieces) == [(False, b"out\n"), (True, b"err\n")]


def test_a_backup(lab, stored):
    lab.orbit("constellation", "restore", stored / "lab.backup", "--data-dir", stored / "restored")
    with closing(SqliteJournal(stored / "restored", "lab")) as journal:
        check_whole(journal.load(), stored)


def test_etcds_keys(stored, start_etcd):
    etcd = start_etcd(members=1).client
    for key, value in json.loads((stored / "etcd.json").read_text()).items():
        etcd.call("kv/put", **put(key, bytes.fromhex(value))["request_put"])
    journal = EtcdJournal(etcd, "lab", "")
    assert journal.try_to_lead()
    check_whole(ledger := journal.load(), stored)
    assert ledger.state.nodes["declared"].cordoned


def test_a_clients_profile_and_notes(lab, stored):
    (lab.directory / "config" / "orbit").mkdir(parents=True)
    shutil.copy(stored / "profiles.json", lab.directory / "config" / "orbit")
    (profile,) = lab.json("profile", "list")
    assert (profile["name"], profile["team"], profile["current"]) == ("lab", "ml", True)
    with closing(ClientState(stored, [profile["fleet"]])) as state:
        (endpoint,) = state.endpoints()
        (sent,) = state.sent_requests([("default", "sent")], []).values()
    assert (endpoint.name, sent.endpoint, sent.landed) == ("lab", endpoint, True)


def test_a_stored_request_id_still_gets_its_first_answer_and_expires(stored, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_IDS", 2)
    with closing(SqliteJournal(stored / "data", "lab")) as journal:
        cluster, entries = Cluster(journal.load()), []
        cluster.ledger.follow(entries.append)
        first, second = cluster.ledger.receipts
        again = Proposal(mission(first.subject.partition("/")[2]), request_id=first.request_id)
        assert cluster.apply([again]) == [first.outcome]
        cluster.apply([Proposal(mission("new"), request_id="new")])
        journal.append(entries)
        assert [each.request_id for each in journal.load().receipts] == [second.request_id, "new"]
