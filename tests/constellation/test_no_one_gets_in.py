"""With no certificates, a caller is its Unix account, and teams' work is kept apart. These need root."""

import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from orbit_api import Overloaded, Secret
from orbit_api.model.secrets import Contents
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.accounts import GROUP, as_account, make_accounts
from tests.harness.making import task, work
from tests.harness.rig import Rig

pytestmark = pytest.mark.slow

READS_SETTINGS = """
kind: Mission
name: reads
modules: [{restart: Never, payloads: [{command: [sleep, "600"], env_from: [{config_map: settings}]}]}]
"""


@pytest.fixture
def by(lab, shared, monkeypatch):
    make_accounts(shared)
    monkeypatch.setenv("PYTHONPATH", str(shared))

    def by(name, *words, **settings):
        own = {"ORBIT_STATE_DIR": str(shared / name), "PYTHONPATH": str(shared), "ORBIT_TEAM": GROUP}
        return lab.running((*as_account(name), *ORBIT)).orbit(*words, **own, **settings)

    return by


def test_another_account_and_a_job_are_denied_and_told_what_to_do(lab, by, shared):
    rig = Rig(lab, "--http", "127.0.0.1:0")
    rig.agent("n1", "--user", "", "--work-dir", shared)
    rig.apply(task("precious", held=True))
    for words in (("delete", "mission", "precious"), ("get", "missions"), ("run", "id")):
        assert "--allow-group" in by("eve", words[0], *rig.at, *words[1:], code=None).stderr
    url = rig.server.await_event("serving http")["url"]
    asking = f"exec 3<>/dev/tcp/127.0.0.1/{url.rpartition(':')[2]}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
    assert "is not let in" in rig.orbit("run", "bash", "-c", asking).stdout
    assert urllib.request.urlopen(url).status == 200
    assert rig.capsules("precious")


def test_a_groups_members_are_its_teams_users_and_each_ones_work_is_their_own(lab, by, shared):
    rig = Rig(lab, "--allow-group", GROUP)
    rig.agent("n1", "--user", "", "--user-accounts", "--work-dir", shared)
    assert by("ada", "run", *rig.at, "id", "-u").stdout == "4201\n"
    assert (
        "may not change the work of team other" in by("ada", "run", *rig.at, "--team", "other", "id", code=125).stderr
    )
    assert "may not call Cordon" in by("ada", "cordon", "n1", *rig.at, code=1).stderr
    settings = "{kind: ConfigMap, name: settings, data: {BASH_ENV: %s}}"
    by("ada", "apply", *rig.at, "-f", "-", stdin=settings % "hers" + "\n---" + READS_SETTINGS)
    assert [(each.verified_user, each.key.team) for each in rig.client.snapshot(mission="reads").missions] == [
        ("ada", GROUP)
    ]
    for words in (
        ("cancel", "reads"),
        ("hold", "reads"),
        ("retry", "reads"),
        ("delete", "mission", "reads"),
        ("scale", "reads", "--replicas", "2"),
        ("delete", "configmap", "settings"),
    ):
        assert "ada's" in by("bob", *words, *rig.at, code=1).stderr
    assert "ada's" in by("bob", "apply", *rig.at, "-f", "-", stdin=settings % "his", code=1).stderr
    by("bob", "apply", *rig.at, "-f", "-", stdin=settings % "hers" + "\n---" + READS_SETTINGS)
    by("ada", "cancel", "reads", *rig.at)
    rig.orbit("retry", "reads", "--team", GROUP)


def test_a_server_with_tls_has_a_loopback_port_for_accounts(lab, by, issue):
    flags = "--certs", issue("constellation", "c"), "--allow-group", GROUP
    assert "--local-listen" in lab.orbit("constellation", "serve", "--name", "c", *flags, code=1).stderr
    server = lab.constellation("c", *flags, "--local-listen", "127.0.0.1:0")
    at = "--constellation", server.await_event("listening for local accounts")["address"]
    assert "c-n0" in by("ada", "get", "nodes", *at).stdout
    assert "--allow-group" in by("eve", "get", "nodes", *at, code=1).stderr
    lab.orbit("cordon", "c-n0", *at)
    lab.orbit("get", "nodes", "--constellation", server.address, code=1)


@pytest.mark.parametrize("is_allowed", [False, True])
def test_a_plane_answers_any_account_and_takes_reports_only_from_those_it_admits(lab, by, shared, is_allowed):
    plane = lab.plane(*["--allow-group", GROUP] * is_allowed)
    hers = lab.running((*as_account("ada"), *ORBIT))
    server = hers.serve(
        "constellation",
        "serve",
        "--name",
        "c",
        "--listen",
        "0",
        "--fleet",
        plane.address,
        "--data-dir",
        shared / "ada/c",
    )
    if is_allowed:
        wait_for(lambda: "c " in by("eve", "get", "constellations", "--fleet", plane.address).stdout, "its report")
    else:
        wait_for(lambda: "--allow-group" in server.log.read_text(), "its report to be denied")
        assert by("eve", "get", "constellations", "--fleet", plane.address).stdout == ""


def test_a_root_agent_keeps_one_teams_secret_and_files_from_another(rig, shared):
    rig.agent("n1", "--user", "", "--work-dir", shared)
    rig.apply(Secret(name="s", team="a", data=Contents({"TOKEN": b"hunter2"})))
    rig.orbit(
        "run", "-d", "--name", "holder", "--team", "a", "--secret", "s", "sh", "-c", "echo $TOKEN >kept; sleep 600"
    )
    rig.ready("holder")
    prying = f"echo $USER; cat /proc/*/environ {shared}/*/kept | grep -ac hunter[2]; true"
    assert rig.orbit("run", "--team", "b", "sh", "-c", prying).stdout == "orbit-b\n0\n"
    assert rig.orbit("run", "--team", "a", "sh", "-c", prying).stdout == "orbit-a\n1\n"


def agent_of(lab, name, account, server, shared):
    folder = shared / account
    flags = "--constellation", server.address, "--data-dir", folder / name, "--work-dir", folder, "--stop-on-exit"
    return lab.running((*as_account(account), *ORBIT)).serve("node", "run", "--name", name, "--cpu", 8, *flags)


def test_an_agent_under_the_servers_account_runs_only_operators_work_and_keeps_teams_from_a_secret(lab, by, shared):
    flags = "--listen", "0", "--allow-group", GROUP, "--data-dir", shared / "ada/c"
    server = lab.running((*as_account("ada"), *ORBIT)).serve("constellation", "serve", "--name", "c", *flags)
    agent, client, at = (
        agent_of(lab, "n1", "ada", server, shared),
        lab.client(server),
        ("--constellation", server.address),
    )
    try:
        agent.await_event("joined")
        assert by("ada", "run", *at, "id", "-u").stdout == "4201\n"
        assert "under an operator's account" in by("bob", "run", *at, "--now", "id", code=125).stderr
        client.apply([Secret(name="s", team="a", data=Contents({"TOKEN": b"hunter2"}))])
        lab.orbit("run", *at, "-d", "--name", "holder", "--team", "a", "--secret", "s", "sleep", "600")
        assert "would share a Unix account" in lab.orbit("run", *at, "--team", "b", "--now", "id", code=125).stderr
        lab.orbit("run", *at, "-d", "--name", "other", "--team", "b", "true")
        client.cancel("holder", team="a")
        lab.orbit("wait", *at, "other", "--team", "b", "--timeout", "30s")
    finally:
        agent.stop()


def test_one_teams_readers_leave_room_for_anothers(lab):
    program = "from orbit_api.primitives import limits; limits.LOG_READS_PER_NODE = 20; import orbit_cli.__main__"
    lab.program = (sys.executable, "-c", program)
    rig = Rig(lab)
    rig.agent()
    rig.apply(work("quiet", "sleep", "600", team="b"), work("other", "sh", "-c", "echo hi; sleep 600", team="a"))
    quiet, other = rig.ready("quiet"), rig.ready("other")

    def is_refused(wait_s):
        with suppress(Overloaded):
            return not rig.client.read_log(quiet, wait_s=wait_s)
        return True

    with ThreadPoolExecutor(30) as pool:
        reads = [pool.submit(is_refused, 4) for _ in range(30)]
        wait_for(lambda: sum(each.done() for each in reads) >= 14, "team b to have its share")
        assert rig.client.read_log(other).pieces[0].data == b"hi\n"
    assert sum(each.result() for each in reads) == 14
