import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from constellation.agent.agent import Agent, Errands
from constellation.agent.checks import Checks, Commands
from constellation.agent.gpus import GpuWatch
from constellation.agent.host import Host
from constellation.agent.logs import read_log
from constellation.agent.store import Store
from constellation.core.queries.listing import Selection
from constellation.journal.errors import JournalError
from constellation.journal.etcd.client import put
from constellation.journal.etcd.journal import EtcdJournal
from constellation.journal.history.archive import Segment, unpacked
from constellation.journal.history.migrations import migrate
from constellation.journal.image import FORMAT_VERSION
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Kind, OrbitError, Proposal, Reason, Upload, read_files
from orbit_api.client.submit.dialer import Dialer
from orbit_api.client.submit.state.store import ClientState
from orbit_api.model.keys import MissionKey
from orbit_api.model.status import statuses_in
from orbit_api.primitives import limits
from tests.harness.making import OpenCluster, mission, take_snapshot

HERE = Path(__file__).parent
WHOLE = "release-0.2.0"  # The one that has every store.
ENDINGS = [
    *[("sweep", "Completed")] * 2,
    *(("late", "DeadlineExceeded"), ("absent", "StartError"), ("cancelled", "Cancelled")),
    *(("after", "DependencyNeverSatisfied"), ("ranks", "GangRestarted"), ("ranks", "Cancelled")),
    *[("ranks", "Error")] * 2,
]


@pytest.fixture(params=["format-1", "format-2", WHOLE])
def stored(request, tmp_path):
    return shutil.copytree(HERE / request.param, tmp_path / request.param, symlinks=True)


def check_whole(ledger, stored):
    """It is not served, or the finished job would be swept away as it ages."""
    snapshot = take_snapshot(OpenCluster(ledger), Selection())
    held = [*snapshot.quotas, *snapshot.limit_ranges, *snapshot.priority_classes, *snapshot.autoscalers]
    held += [*snapshot.fair_shares, *(each.mission for each in snapshot.missions)]
    declared, *specs = read_files(HERE / "cluster.yaml").specs
    if stored.name != "format-1":
        specs += read_files(HERE / "since-format-2.yaml").specs
        (doubt,) = ledger.state.capsules_of(MissionKey("bio", "doubt")).values()
        assert (doubt.pending, doubt.unaccounted, ledger.state.module_of(doubt).time_limit_s) == (True, True, 3600)
        assert (doubt.queued_s > 0, ledger.use.of("bio") > 0) == (True, True)
    if stored.name == WHOLE:
        held += [*snapshot.secrets, *snapshot.config_maps, *snapshot.disruption_budgets]
        specs += read_files(HERE / "since-0.2.0.yaml").specs
        past = {each.admitted.mission.name: each for each in statuses_in(snapshot) if each.admitted.key.team == "past"}
        assert [(past[name].state, past[name].reason_code) for name in ("cancelled", "after", "late")] == [
            ("Cancelled", "Cancelled"),
            ("Failed", "DependencyNeverSatisfied"),
            ("Failed", "DeadlineExceeded"),
        ]
    assert [each for each in specs if each not in held] == []
    assert (snapshot.nodes[0].abilities, snapshot.nodes[0].needs_upgrade) == ((), True)
    assert all(
        each.queued_s and bool(each.placed_s) == each.holds_room for each in snapshot.capsules if not each.finished
    )
    assert [(each.name, bool(each.agent)) for each in snapshot.nodes] == [("n1", True), ("declared", False)]
    assert (snapshot.nodes[1].allocatable, snapshot.nodes[1].taints) == (declared.allocatable, declared.taints)
    capsules = {each.name: each for each in snapshot.capsules}
    places = sorted((each.node, each.gpus) for each in capsules.values() if each.team == "ml")
    assert places == [("", ()), ("declared", (0,)), ("declared", (1,))]
    assert (capsules["train-0"].requests["memory"], capsules["job-0"].execution.exit_code) == (64 << 20, 3)
    assert capsules["job-0"].reason_code is Reason.ERROR
    assert sorted(each.subject for each in ledger.receipts if "past/" not in each.subject) == [
        "apply Mission default/job",
        "apply Mission default/sent",
    ]
    return capsules


def check_endings(runs, prefix):
    own = [each for each in runs if each.team == "past" and each.mission.startswith("archived-") == bool(prefix)]
    assert sorted((each.mission.removeprefix(prefix), each.reason_code) for each in own) == sorted(ENDINGS)


def test_a_data_directory_and_its_agents(stored):
    with closing(SqliteJournal(stored / "data", "lab")) as journal, closing(Store(stored / "agent", "n1")) as store:
        capsules = check_whole(ledger := journal.load(), stored)
        if stored.name == WHOLE:
            check_endings(ledger.history.unarchived, "")
        cluster, machine = OpenCluster(ledger, identity=journal.head), ledger.state.nodes["n1"]
        assert not list(stored.glob("agent/runs/*/leaders"))
        errands = Errands(None, None, None, Checks(Commands(), None), SimpleNamespace())
        agent = Agent(machine, store, Host(user="", work_dir=str(stored), log_bytes=1 << 20), errands, GpuWatch(), 0)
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
    assert {each.value[:16] for each in etcd.items("/orbit/lab/journal/", "/orbit/lab/journal0")} == {
        b"Orbit journal %d\n" % FORMAT_VERSION
    }
    names = journal.archive.names()
    assert len(names) == (stored.name == WHOLE)
    for name in names:
        segment = Segment.named(migrate(journal.archive, name))
        runs = unpacked(segment, journal.archive.get(segment.name), ())
        assert (len(runs), all(each.reason_code for each in runs), journal.archive.get(name)) == (1000, True, None)


def test_a_clients_profile_and_notes(lab, stored):
    (lab.directory / "config" / "orbit").mkdir(parents=True)
    shutil.copy(stored / "profiles.json", lab.directory / "config" / "orbit")
    (profile,) = lab.json("profile", "list")
    assert (profile["name"], profile["team"], profile["current"]) == ("lab", "ml", True)
    with closing(ClientState(stored, [profile["fleet"]])) as state:
        *external, endpoint = state.endpoints()
        (sent,) = state.sent_requests([("default", "sent")], []).values()
    assert (endpoint.name, sent.endpoint, sent.landed) == ("lab", endpoint, True)
    assert [each.external.kind for each in external] == ["slurm"] * (stored.name == WHOLE)


def test_a_stored_request_id_still_gets_its_first_answer_and_expires(stored, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_IDS", 2)
    with closing(SqliteJournal(stored / "data", "lab")) as journal:
        cluster, entries = OpenCluster(journal.load()), []
        cluster.follow(lambda changes: entries.extend(changes.entries))
        *_, first, _ = cluster.ledger.receipts
        again = Proposal(mission(first.subject.partition("/")[2]), request_id=first.request_id)
        assert cluster.apply([again]) == [first.outcome]
        cluster.apply([Proposal(mission("new"), request_id="new")])
        journal.append(entries)
        kept = [each.request_id for each in journal.load().receipts]
        assert (len(kept), kept[-1]) == (2, "new")


def test_history_results_and_uploads_are_served(lab, tmp_path):
    stored = shutil.copytree(HERE / WHOLE, tmp_path / "stored", symlinks=True, copy_function=shutil.copy)
    age_s = time.time() - int(next(stored.glob("data/history/*")).name.split("-")[2]) - 60
    back_then = f"import time; now = time.time; time.time = lambda: now() - {age_s}"  # Or it would all expire.
    lab.program = sys.executable, "-c", f"{back_then}; import orbit_cli.__main__"
    for _ in ("migrates", "finds it migrated"):
        server = lab.constellation("lab", "--data-dir", stored / "data", nodes=0)
        runs = (client := lab.client(server)).history.runs()
        check_endings(runs, "archived-"), check_endings(runs, "")
        assert sum(each.mission == "filler" for each in runs) == 1000
        lab.orbit("cp", "sweep", tmp_path / "got", "--team", "past", "--constellation", server.address)
        assert [each.read_text() for each in tmp_path.glob("got/*/out")] == ["uploaded\n"] * 2
        (tmp_path / "project").mkdir(exist_ok=True), (tmp_path / "project/words").write_text("uploaded\n")
        with Upload(tmp_path / "project") as upload:
            assert client.capsules.upload(upload, team="past") == 0
        server.stop()


def test_a_migration_that_fails_leaves_the_old_journal(stored, monkeypatch):
    def full_disk(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("constellation.journal.sqlite._insert", full_disk)
        with pytest.raises(JournalError, match="disk is full"):
            SqliteJournal(stored / "data", "lab")
    with closing(sqlite3.connect(stored / "data/journal.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION
    with closing(SqliteJournal(stored / "data", "lab")) as journal:
        check_whole(journal.load(), stored)


def test_an_agent_touches_nothing_beside_a_keeper_that_it_cannot_take_over(tmp_path):
    folder = shutil.copytree(HERE / "format-1/agent", tmp_path / "agent")
    os.mkfifo(control := next(folder.glob("runs/*")) / "control")
    before = {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}
    with control.open("r+b", buffering=0), pytest.raises(OrbitError, match="drain the node"):
        Store(folder, "n1")
    assert {each: each.read_bytes() for each in before} == before
    Store(folder, "n1").close()


def test_slurms_folders(mixed):
    client = Dialer(slurm_hosts={"hpc": "login"}).cluster("slurm:///hpc")
    own = mixed.slurm.home / ".local/state/orbit/slurm" / client.status().id
    mixed.slurm.run("mkdir", "-p", own)
    copies = [shutil.copytree(each, own / each.name, symlinks=True) for each in HERE.glob(f"{WHOLE}/slurm/*/*")]
    subprocess.run(["chown", "-R", mixed.slurm.user.pw_name, *copies], check=True)
    try:
        found = {each.admitted.mission.name: each for each in statuses_in(client.snapshot(Kind.MISSION, Kind.CAPSULE))}
        assert [(found[name].state, found[name].exit_code) for name in ("tasks", "broken", "stopped")] == [
            ("Succeeded", 0),
            ("Failed", 3),
            ("Cancelled", 143),
        ]
        logs = [client.read_log(each).pieces[0].data for each in (*found["tasks"].capsules, *found["broken"].capsules)]
        assert logs == [b"task 0\n", b"task 1\n", b"err\n"]
    finally:
        for each in copies:
            shutil.rmtree(each)
