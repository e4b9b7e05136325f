"""Mutual TLS, with real servers."""

import shutil
import subprocess
import time
from contextlib import closing
from datetime import timedelta

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from constellation.journal.opening import open_etcd
from constellation.server.rpc import (
    agents as link,
    capsules as capsule_service,
    constellation as service,
    history as history_service,
    moves as move_service,
    services as services_service,
)
from fleet.server import service as fleet_service
from orbit_api import Denied, FleetClient, Health, InvalidInput, Summary, Unreachable
from orbit_api.client.submit.state.store import ClientState
from orbit_api.model.policy import PriorityClass
from orbit_api.net.channel import open_channel
from orbit_api.net.tls import authority
from orbit_api.net.tls.certs import Certs
from orbit_cli.demo.processes import wait_for
from tests.faults.workload import patiently
from tests.harness.lab import program
from tests.harness.making import amounts, mission


def proposing(**spec):
    return {"proposals": [{"mission": {"name": "own", "team": "ml", "modules": [{}]}}, spec]}


READERS = "operator team:ml team:web reader"
OWN = {"name": "m", "team": "ml"}
# Each method, with requests and who alone may send each.
ALLOWED = {
    **dict.fromkeys(
        ("Apply", "DryRun"),
        (
            (proposing(mission=OWN | {"modules": [{}]}), "operator team:ml"),
            (proposing(autoscaler=OWN | {"max_replicas": 2}), "operator team:ml"),
            (proposing(mission={"name": "m", "modules": [{}]}), "operator"),
            (proposing(mission=OWN | {"modules": [{}], "priority": 1}), "operator"),
            (proposing(mission=OWN | {"modules": [{}], "priority_class": "system-node-critical"}), "operator"),
            (proposing(secret=OWN), "operator team:ml"),
            (proposing(config_map=OWN), "operator team:ml"),
            (proposing(secret={"name": "m"}), "operator"),
            (proposing(disruption_budget=OWN | {"min_available": "1"}), "operator team:ml"),
            (proposing(disruption_budget={"name": "m", "min_available": "1"}), "operator"),
            (proposing(quota=OWN), "operator"),
            (proposing(limit_range=OWN), "operator"),
            (proposing(fair_share=OWN), "operator"),
            (proposing(priority_class={"name": "p"}), "operator"),
            (proposing(node={"name": "n9"}), "operator"),
        ),
    ),
    "Delete": [
        *(
            ({"ref": OWN | {"kind": kind}}, "operator team:ml")
            for kind in ("KIND_MISSION", "KIND_AUTOSCALER", "KIND_SECRET")
        ),
        *(
            ({"ref": OWN | {"kind": f"KIND_{kind}"}}, "operator")
            for kind in ("NODE", "QUOTA", "LIMIT_RANGE", "PRIORITY_CLASS", "FAIR_SHARE")
        ),
    ],
    "Scale": [({"mission": "m", "team": "ml", "replicas": 1}, "operator team:ml")],
    **{
        method: [({"mission": "m", "team": "ml"}, "operator team:ml"), ({"mission": "m"}, "operator")]
        for method in ("Cancel", "Retry", "Hold", "Release", "UndoRollout", "RestartService")
    },
    **{method: [({}, READERS)] for method in ("ListRuns", "Account", "GetRollout", "ListVersions", "ListEndpoints")},
    "ReadLog": [({"mission": "m", "team": "ml"}, "operator team:ml"), ({"mission": "m"}, "operator")],
    **{method: [({}, "operator")] for method in ("Cordon", "Drain", "SetStanding", "Backup")},
    **{method: [({}, READERS)] for method in ("Wait", "Snapshot", "Watch", "GetStatus", "Recommend", "ListQueue")},
    "Report": [({"node": {"name": "n1", "agent": "a"}}, "node:n1")],
    "Follow": [({"node": "n1", "agent": "a"}, "node:n1")],
    **{
        method: [({"node": "n1"}, "node:n1")]
        for method in ("SendLog", "Reply", "GetUpload", "PutResults", "GetEarlierResults", "GetSecrets")
    },
    "Upload": [({"team": "ml"}, "operator team:ml"), ({}, "operator")],
    **{
        method: [
            ({"capsule": {"mission": "m", "team": "ml"}}, "operator team:ml"),
            ({"capsule": {"mission": "m"}}, "operator"),
        ]
        for method in ("Download", "Exec", "WriteInput")
    },
    "ListMovable": [({}, "operator team:ml team:web team:n1")],
    **{
        method: [({"admitted": {"mission": OWN}}, "operator team:ml"), ({}, "operator")]
        for method in ("Offer", "ReceiveCopy")
    },
    "TakeOver": [({"work": {"admitted": {"mission": OWN}}}, "operator team:ml"), ({}, "operator")],
    **{
        method: [({"team": "ml"}, "operator team:ml"), ({}, "operator")]
        for method in ("ReadUpload", "BeginHandover", "DecideHandover", "EndHandover", "EndArrival", "ForgetMove")
    },
    "Register": [
        ({"summary": {"name": "c", "health": "HEALTH_HEALTHY"}}, "constellation:c"),
        ({"summary": {"name": "c", "health": "HEALTH_HEALTHY"}, "consumption": {"constellation": "other"}}, ""),
    ],
    "RecordConsumption": [({"constellation": "c"}, "constellation:c")],
    "PlacementHint": [
        ({"team": "ml"}, READERS),
        ({"team": "ml", "intent_id": "i"}, "operator team:ml"),
        ({"intent_id": "j"}, "operator"),
        ({"team": "web", "intent_id": "k", "modules": [{}, {"team": "ml"}]}, "operator"),
        ({"intent_id": "l", "needs": {"cpu": "1"}, "modules": [{"team": "ml"}]}, "operator"),
        ({"intent_id": "m", "modules": [{"team": "ml"}]}, "operator team:ml"),
    ],
    **{method: [({}, READERS)] for method in ("ListConstellations", "GetConsumption")},
}
# The last three have a name that another role may use.
CALLERS = [
    *READERS.split(),
    "node:n1",
    "node:n2",
    "constellation:c",
    "constellation:d",
    "plane",
    "reader:ml",
    "team:n1",
    "node:c",
]


def is_denied(channel, method, body):
    request = ParseDict(body, GetMessageClass(method.input_type)()).SerializeToString()
    try:
        next(
            channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")(iter([request]), timeout=20),
            None,
        )
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNKNOWN):
            raise
        return error.code() is grpc.StatusCode.PERMISSION_DENIED
    return False


@pytest.mark.slow
def test_every_role_on_every_method(lab, issue):
    cluster, plane = (
        lab.constellation("c", "--certs", issue("constellation", "c")),
        lab.plane("--certs", issue("plane", "p")),
    )
    methods = [
        (cluster, each)
        for served in (
            service.SERVICE,
            link.SERVICE,
            capsule_service.SERVICE,
            history_service.SERVICE,
            move_service.SERVICE,
            services_service.SERVICE,
        )
        for each in served.methods
    ]
    methods += [(plane, each) for each in fleet_service.SERVICE.methods]
    assert {method.name for _, method in methods} == ALLOWED.keys()
    wrong = []
    for caller in CALLERS:
        role, _, name = caller.partition(":")
        certs = Certs(issue(role, name or "someone"))
        for server, method in methods:
            with open_channel(server.address, certs) as channel:
                for body, allowed in ALLOWED[method.name]:
                    may = caller in allowed.split() or (role in ("reader", "team") and allowed == READERS)
                    wrong += [(caller, method.name, body)] * (is_denied(channel, method, body) == may)
    assert wrong == []


@pytest.mark.slow
def test_a_team_runs_work_over_tls_and_others_see_neither_its_log_nor_its_environment(lab, issue):
    plane = lab.plane("--certs", issue("plane", "p"))
    cluster = lab.constellation("c", "--certs", issue("constellation", "c"), "--fleet", plane.address, nodes=0)
    lab.agent("n1", cluster, "--certs", issue("node", "n1"))
    lab.orbit("profile", "save", "mine", "--fleet", plane.address, "--certs", issue("team", "ml"), "--team", "ml")
    wait_for(lambda: any(each["node_count"] for each in lab.json("get", "constellations")), "a report")
    assert lab.orbit("run", "--name", "job", "-e", "TOKEN=hunter2", "printenv", "TOKEN").stdout == "hunter2\n"
    assert (
        "team web may not read the logs of team ml"
        in lab.orbit("logs", "job", "--certs", issue("team", "web"), code=1).stderr
    )

    for role, name, value in (
        ("team", "ml", "hunter2"),
        ("operator", "o", "hunter2"),
        ("team", "web", ""),
        ("reader", "r", ""),
    ):
        client = lab.client(cluster, certs=issue(role, name))
        watched = next(
            event.record for commit in client.watch(0) for event in commit.events if hasattr(event.record, "outgoing")
        )
        assert [each.modules[0].payloads[0].env for each in (watched, *client.snapshot().missions)] == [
            {"TOKEN": value}
        ] * 2
    changes = [(event["by"], *event["changes"]) for event in cluster.events() if event["event"] == "changed"]
    assert changes == [("node n1", "Node n1 joined or changed"), ("team ml", "Mission ml/job created")]
    logs = "".join(each.read_text() for each in lab.directory.glob("server-*.log"))
    assert ("hunter2" in logs, "PRIVATE KEY" in logs, '"denied"' in logs) == (False, False, True)


def test_a_denied_submission_is_a_plain_refusal_that_pins_nothing(lab, issue):
    cluster = lab.constellation("c", "--certs", issue("constellation", "c"))
    submit = ("submit", "-f", "-", "--constellation", cluster.address, "--certs")
    denied = lab.orbit(*submit, issue("reader", "r"), stdin="{kind: Mission, name: m, modules: [{}]}", code=1)
    assert denied.stderr == "error: Mission default/m: c said: reader r may not call Apply\n"
    with closing(ClientState(lab.directory / "state", [])) as state:
        assert not state.sent_requests([("default", "m")], [cluster.address])


def test_issuing_replaces_no_other_identity_and_never_goes_beside_a_cas_key(lab, issue, tmp_path):
    for folder, message in ((issue("team", "ml"), "CN=ml,O=orbit:team"), (tmp_path / "ca", "holds a CA's key")):
        flags = ("--ca", tmp_path / "ca", "--role", "reader", "--name", "r")
        assert message in lab.orbit("certs", "issue", folder, *flags, code=1).stderr


def test_a_team_may_use_the_priorities_that_an_operator_has_made(lab, issue):
    cluster = lab.constellation("c", "--certs", issue("constellation", "c"))
    lab.client(cluster, certs=issue("operator", "o")).apply([PriorityClass(name="urgent", value=50)])
    team = lab.client(cluster, certs=issue("team", "ml"))
    assert not any(
        each.refusal
        for each in team.apply([mission("a", team="ml", priority_class="urgent"), mission("b", team="ml", priority=50)])
    )
    with pytest.raises(Denied, match="50 at most"):
        team.apply([mission("c", team="ml", priority=51)])
    lab.client(cluster, certs=issue("operator", "o")).apply([mission("given", team="ml", priority=99)])
    with pytest.raises(Denied, match="50 at most"):
        team.scale("given", 50, team="ml")


@pytest.mark.slow
def test_each_wrong_certificate_is_told_apart(lab, issue, tmp_path):
    cluster, plain = lab.constellation("c", "--certs", issue("constellation", "c")), lab.constellation("plain")
    elsewhere = lab.constellation("d", "--certs", issue("constellation", "d", host="localhost"))
    stranger, unknowing, operator = (
        issue("operator", "s", ca="other"),
        issue("operator", "u", ca="other"),
        issue("operator", "o"),
    )
    authority.trust(stranger, [tmp_path / "ca" / "ca.crt"])
    mismatched = shutil.copytree(operator, tmp_path / "mismatched")
    shutil.copy(stranger / "tls.key", mismatched)
    for server, certs, message in (
        (cluster, None, "it needs --certs"),
        (cluster, stranger, "it needs --certs that it trusts"),
        (cluster, unknowing, "its certificate is from no CA in ca.crt"),
        (elsewhere, operator, "its certificate is not for that host"),
        (plain, operator, "it does not speak TLS"),
        (cluster, mismatched, "must be a certificate and its unencrypted key"),
        (cluster, tmp_path / "none", "none/ca.crt: no such file"),
    ):
        flags = ("--certs", certs) if certs else ()
        assert message in lab.orbit("get", "nodes", "--constellation", server.address, *flags, code=1).stderr


def test_a_constellations_own_ca_vouches_for_nothing_else(lab, issue, tmp_path):
    own = {"ca": "c-ca", "only_for": "c"}
    c, posing, operator = (
        issue("constellation", "c", **own),
        issue("constellation", "d", **own),
        issue("operator", "o", **own),
    )
    plane_certs, d = issue("plane", "p"), issue("constellation", "d")
    for folder in (c, posing, operator, plane_certs, d):
        authority.trust(folder, [tmp_path / ca / "ca.crt" for ca in ("ca", "c-ca")])
    plane = lab.plane("--certs", plane_certs)
    assert lab.client(lab.constellation("c", "--certs", c, "--fleet", plane.address), certs=operator).cordon("c-n0")
    with FleetClient(plane.address, certs=operator, timeout_s=10) as fleet:
        wait_for(lambda: fleet.constellations().constellations, "c's report")
    with (
        FleetClient(plane.address, certs=posing, timeout_s=10) as fleet,
        pytest.raises(Denied, match="CA of Constellation c"),
    ):
        fleet.register(Summary(name="d", health=Health.HEALTHY, capacity=amounts(cpu=1)))
    with pytest.raises(Denied, match="CA of Constellation c"):
        lab.client(lab.constellation("d", "--certs", d), certs=operator).status()


@pytest.mark.slow
def test_renewed_files_are_taken_up_without_a_restart(lab, issue):
    brief = {"lifetime": timedelta(seconds=30)}
    holders = (("plane", "p"), ("constellation", "c"), ("node", "n1"), ("operator", "o"))
    plane_certs, cluster_certs, node_certs, operator = (issue(*each, **brief) for each in holders)
    lapsing, expired_s = issue("operator", "lapsing", **brief), time.monotonic() + 31
    plane = lab.plane("--certs", plane_certs, "--stale-after", "3s")
    cluster = lab.constellation(
        "c", "--certs", cluster_certs, "--fleet", plane.address, "--collect-every", "300ms", nodes=0
    )
    lab.agent("n1", cluster, "--certs", node_certs)
    client, not_renewed = lab.client(cluster, certs=operator), lab.client(cluster, certs=lapsing)
    assert client.status() == not_renewed.status()
    for each in holders:
        issue(*each)
    time.sleep(max(expired_s - time.monotonic(), 0) + 1)
    with pytest.raises(Unreachable, match="has expired"):
        not_renewed.status()
    assert patiently(client.status).name == "c"
    assert lab.orbit("run", "--constellation", cluster.address, "--certs", operator, "echo", "on").stdout == "on\n"
    assert lab.json("get", "constellations", "--fleet", plane.address, "--certs", operator)[0]["health"] == "healthy"


@pytest.mark.slow
def test_certificates_from_another_issuer_work_and_need_a_role(lab, tmp_path):
    openssl = program("openssl")

    def make(name, subject, issuer=None, *extensions):
        (folder := tmp_path / name).mkdir()
        signing = ("-CA", tmp_path / issuer / "tls.crt", "-CAkey", tmp_path / issuer / "tls.key") if issuer else ()
        files = ("-keyout", folder / "tls.key", "-out", folder / "tls.crt", *(f"-addext={each}" for each in extensions))
        subprocess.run(
            [openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", subject, *signing, *files],
            check=True,
            capture_output=True,
        )
        shutil.copy(tmp_path / "root" / "tls.crt", folder / "ca.crt")
        if issuer == "middle":
            (folder / "tls.crt").write_text(
                (folder / "tls.crt").read_text() + (tmp_path / "middle" / "tls.crt").read_text()
            )
        return folder

    make("root", "/CN=Company root"), make("middle", "/CN=Company issuer", "root")
    leaf = "basicConstraints=CA:FALSE"
    cluster = lab.constellation(
        "c", "--certs", make("c", "/O=orbit:constellation/CN=c", "middle", leaf, "subjectAltName=IP:127.0.0.1")
    )
    assert lab.client(cluster, certs=make("o", "/O=Company/O=orbit:operator/CN=o", "middle", leaf)).cordon("c-n0")
    with pytest.raises(Denied, match="one O of orbit:operator"):
        lab.client(cluster, certs=make("x", "/O=operator/CN=x", "middle", leaf)).status()


def test_the_link_to_etcd_uses_tls_and_is_refused_without_beyond_loopback(lab, issue, start_etcd):
    etcd, certs = start_etcd(members=1, certs=issue("plane", "etcd")), issue("constellation", "c")
    cluster = lab.constellation("c", "--etcd", f"https://{etcd.addresses[0]}", "--etcd-certs", certs)
    assert lab.client(cluster).cordon("c-n0")
    with pytest.raises(InvalidInput, match="is not loopback; give --etcd-certs"):
        open_etcd(["etcd.invalid:2379"], None, "c", "", insecure=False)


@pytest.mark.slow
def test_a_flag_or_variable_wins_over_a_profile(lab):
    a, b = lab.constellation("a"), lab.constellation("b")
    for name, server in (("a", a), ("b", b)):
        lab.orbit("profile", "save", name, "--constellation", server.address)

    def reached(*flags, **variables):
        return lab.json("get", "nodes", *flags, **variables)[0]["constellation"]

    assert [
        reached(),
        reached("--profile", "a"),
        reached("--constellation", a.address),
        reached(ORBIT_CONSTELLATION=a.address),
    ] == list("baaa")
    lab.orbit("profile", "use", "a")
    lab.orbit("profile", "delete", "b")
    assert (reached(), [each["name"] for each in lab.json("profile", "list")]) == ("a", ["a"])
    assert "there is no profile 'b'; saved: a" in lab.orbit("get", "nodes", "--profile", "b", code=1).stderr
