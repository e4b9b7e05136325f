"""A Constellation with its own CA lets machines and users in by token, and no one else."""

import getpass
import time
from datetime import timedelta

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from constellation.journal.ca_store import FolderCaStore
from constellation.server.enrolment.desk import Desk, Grant
from constellation.server.enrolment.own_ca import OwnCa
from constellation.server.sealing import Keyring
from orbit_api import ConstellationClient, Denied, InvalidInput, Kind, OrbitError, Unreachable
from orbit_api.client.connections.enrolment import enrol
from orbit_api.net.callers import Role
from orbit_api.net.tls.authority import issued_to, key_in, revoke
from orbit_api.net.tls.tokens import Token
from orbit_api.primitives import limits
from orbit_api.primitives.errors import NameTaken, Overloaded
from orbit_api.v1 import enrolment_pb2 as pb
from orbit_cli.demo.processes import wait_for


class Head:
    def __init__(self, lab, *flags, name="c", listen="127.0.0.1:0"):
        self.lab, self.folder = lab, lab.directory / name
        own = ("--data-dir", self.folder, "--certs", "auto", "--collect-every", "300ms")
        self.server = lab.constellation(name, *own, *flags, nodes=0, listen=listen)
        self.address = self.server.address
        self.operator = lab.client(self.server, certs=self.folder / "ca/operator")

    def token(self, *arguments, **terms):
        return Token.parse(self.operator.tokens.create(*arguments, **terms))

    def enrol(self, token, folder, node=""):
        enrol([self.address], token, self.lab.directory / folder, node)
        return self.lab.directory / folder

    def join(self, name, *flags):
        where = ("--constellation", self.address, "--data-dir", self.lab.directory / "agents" / name)
        usual = ("--user", getpass.getuser(), "--work-dir", self.lab.directory)
        return self.lab.serve("node", "run", "--name", name, *where, *usual, *flags)

    def revoke(self, *arguments):
        return self.lab.orbit("certs", "revoke", "--ca", self.folder / "ca", *arguments)


@pytest.fixture
def head(lab):
    return Head(lab)


def is_denied(client):
    try:
        client.status()
    except Denied:
        return True
    return False


def expiry(folder):
    return x509.load_pem_x509_certificate((folder / "tls.crt").read_bytes()).not_valid_after_utc


def test_a_machine_and_a_user_join_with_one_command_each_and_a_job_cannot_read_the_token(head, lab):
    make = ("token", "create", "--data-dir", head.folder)
    for_nodes = lab.orbit(*make, "--role", "node").stdout.strip()
    for_ada = lab.orbit(*make, "--role", "team", "--name", "ml", "--user", "ada").stdout.strip()
    (agent := head.join("n1", "--token", for_nodes)).await_event("joined")
    assert "as team ml (ada)" in lab.orbit("login", head.address, "--token", for_ada).stdout
    assert lab.orbit("run", "--name", "hello", "--", "echo", "over TLS").stdout == "over TLS\n"
    (admitted,) = head.operator.snapshot(Kind.MISSION).missions
    assert (admitted.mission.team, admitted.verified_user) == ("ml", "ada")
    assert for_nodes not in " ".join(psutil.Process(agent.process.pid).cmdline())
    assert "may not call CreateToken" in lab.orbit("token", "create", "--role", "node", code=1).stderr

    keys = [each.read_bytes() for each in lab.directory.glob("[ac][go]*/**/certs/**/tls.key")]
    at_the_head = (
        b"".join(each.read_bytes() for each in head.folder.rglob("*") if each.is_file()) + head.server.log.read_bytes()
    )
    assert len(keys) == 2
    assert not any(each in at_the_head for each in (*keys, for_nodes[-32:].encode(), for_ada[-32:].encode()))

    lab.orbit("token", "delete", for_nodes, "--data-dir", head.folder)
    assert [each["role"] for each in lab.json("token", "list", "--data-dir", head.folder)] == ["team"]
    for again in ((), ("--token", for_nodes)):
        agent.kill()
        (agent := head.join("n1", *again)).await_event("joined")


def test_a_wrong_expired_used_up_or_misused_token_gets_one_answer(head):
    once, brief = head.token("team", "ml"), head.token("reader", "r", valid_for=timedelta(seconds=0.01))
    head.enrol(once, "first")
    tries = [
        (once._replace(secret="0" * 32), ""),
        (brief, ""),
        (once, ""),
        (head.token("team", "web"), "n1"),
        (head.token("node"), ""),
        (head.token("node", "n1"), "n2"),
    ]
    for token, node in tries:
        with pytest.raises(Denied, match=r"^the token is refused; ask an operator for a new one$"):
            head.enrol(token, "second", node)
    assert not list((head.lab.directory / "second").iterdir())


def test_what_a_token_says_of_its_role_gives_nothing(head):
    folder = head.enrol(head.token("reader", "r")._replace(role=Role.OPERATOR), "reader")
    with pytest.raises(Denied, match="reader r may not"):
        head.lab.client(head.server, certs=folder).cordon("n")


def test_refused_tokens_are_rate_limited(head):
    good = head.token("team", "ml")
    for _ in range(limits.REFUSED_TOKENS_A_MINUTE):
        with pytest.raises(Denied):
            head.enrol(good._replace(secret="0" * 32), "guess")
    with pytest.raises(Overloaded, match="wait a minute"):
        head.enrol(good, "guess")


def test_a_token_is_not_shown_to_another_constellation(head, lab):
    other = Head(lab, name="other")
    with pytest.raises(Unreachable, match="not the Constellation that made this token"):
        other.enrol(head.token("team", "ml")._replace(port=other.token("node").port), "misled")
    assert "enrol" not in other.server.log.read_text()


@pytest.mark.slow
def test_a_nodes_name_is_free_again_only_once_its_certificate_is_revoked(head):
    token = head.token("node", uses=0)
    (first := head.join("n1", "--token", token.text)).await_event("joined")
    with pytest.raises(NameTaken, match="n1 is already enrolled"):
        head.enrol(token, "impostor", "n1")
    assert "denies them from now on" in head.revoke("--role", "node", "--name", "n1").stdout
    wait_for(lambda: "has been revoked" in first.log.read_text(), "the agent to be denied")
    first.kill()
    head.join("n1", "--token", head.token("node").text).await_event("joined")


def test_a_try_whose_answer_was_lost_can_be_repeated(head, monkeypatch):
    token = head.token("node")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr("orbit_api.client.connections.enrolment.is_from_its_ca", lambda *_: 1 / 0)
        head.enrol(token, "n1", "n1")
    assert (head.enrol(token, "n1", "n1") / "tls.crt").exists()


def test_only_its_holder_renews_a_certificate_and_only_one_that_came_by_a_token(head, lab):
    ml, web = (head.enrol(head.token("team", name), name) for name in ("ml", "web"))
    lab.orbit(
        "certs", "issue", brief := lab.directory / "brief", "--ca", head.folder / "ca", "--role", "team", "--name", "ml"
    )
    for caller, shown in ((web, ml), (brief, brief)):
        request = pb.RenewCertificateRequest(certificate=(shown / "tls.crt").read_bytes())
        with pytest.raises(InvalidInput, match="is not one that this Constellation gave"):
            lab.client(head.server, certs=caller)._finder.ask("RenewCertificate", request)


@pytest.mark.slow
def test_certificates_renew_themselves_and_revoking_one_ends_its_renewals_too(lab):
    head = Head(lab, "--certs-valid-for", "9s")
    head.join("n1", "--token", head.token("node").text).await_event("joined")
    lab.orbit("login", head.address, "--token", head.token("team", "ml").text)
    (folder,) = lab.directory.glob("config/orbit/certs/*")
    first, ends = (folder / "tls.crt").read_bytes(), expiry(folder).timestamp()
    while time.time() < ends + 2:
        lab.orbit("get", "nodes")
    assert lab.orbit("run", "--", "echo", "later").stdout == "later\n"
    (old := lab.directory / "old.crt").write_bytes(first)
    head.revoke(old)
    wait_for(lambda: "has been revoked" in lab.orbit("get", "nodes", code=None).stderr, "the user to be denied", 5)


@pytest.mark.slow
def test_a_restored_constellation_has_its_ca_and_its_revocations_and_no_tokens(lab, write):
    key = ("--secret-key", write("key", "k" * 40))
    head = Head(lab, *key)
    stays, goes = (head.enrol(head.token("team", name), name) for name in ("stays", "goes"))
    head.revoke(goes)
    wait_for(lambda: is_denied(lab.client(head.server, certs=goes)), "it to be denied")
    (backup := lab.directory / "backup").write_bytes(head.operator.backup())
    assert (head.folder / "ca/ca.key").read_bytes() not in backup.read_bytes()
    head.server.kill()
    head.folder.rename(lab.directory / "lost")
    lab.orbit("constellation", "restore", backup, "--data-dir", head.folder)
    with pytest.raises(OrbitError, match="lacks that --secret-key"):
        Head(lab)
    again = Head(lab, *key)
    assert [is_denied(lab.client(again.server, certs=each)) for each in (stays, goes)] == [False, True]
    assert again.operator.tokens.all() == []


def test_without_its_own_ca_it_says_so(lab):
    with pytest.raises(InvalidInput, match="serve it with --certs auto"):
        lab.client(lab.constellation("c")).tokens.create("node")


@pytest.mark.slow
def test_a_standby_shares_the_ca_the_tokens_and_the_revocations(lab, etcd, monkeypatch):
    def process(machine):
        monkeypatch.setenv("XDG_STATE_HOME", str(lab.directory / machine))
        return lab.constellation("c", *etcd.flag, "--certs", "auto", nodes=0)

    (leader := process("first")).await_event("leading")
    (standby := process("second")).await_event("standing by")
    there = lab.directory / "second/orbit/constellations/c"
    make = ("token", "create", "--data-dir", there, "--role", "team", "--name")
    early, late = (Token.parse(lab.orbit(*make, name).stdout) for name in ("early", "late"))
    enrol([leader.address], early, lab.directory / "early")
    revoke = ("certs", "revoke", "--ca", there / "ca", "--role", "team", "--name", "early")
    wait_for(lambda: not lab.orbit(*revoke, code=None).returncode, "the standby to have its copy")
    wait_for(lambda: is_denied(lab.client(leader, certs=lab.directory / "early")), "the leader to deny it")
    leader.kill()
    standby.await_event("leading")
    enrol([standby.address], late._replace(port=standby.await_event("taking tokens")["port"]), lab.directory / "late")
    with ConstellationClient(standby.address, certs=lab.directory / "late") as client:
        assert client.status().name == "c"


def test_a_key_is_one_holders_and_a_spent_token_gives_it_nothing_more(tmp_path):
    desk = Desk(OwnCa(tmp_path, FolderCaStore(tmp_path), "c", (), timedelta(days=1), Keyring()))
    once, many = (desk.create(Grant("node", "", "", time.time() + 60, uses)).secret for uses in (1, 0))
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key_in(tmp_path), hashes.SHA256())
    request = request.public_bytes(Encoding.PEM).decode()
    assert desk.enrol(once, "x", request, False) == desk.enrol(once, "x", request, False)
    for secret in (once, many):
        with pytest.raises(Denied):
            desk.enrol(secret, "y", request, False)
    revoke(tmp_path / "ca", issued_to(tmp_path / "ca", Role.NODE, "x"))
    for secret in (once, many):
        with pytest.raises(Denied):
            desk.enrol(secret, "x", request, False)


def test_damaged_files_in_the_cas_folder_lock_no_one_out_and_let_no_one_back(head, lab):
    stays, goes = (head.enrol(head.token("team", name), name) for name in ("stays", "goes"))
    (head.folder / "ca/issued/empty.crt").touch()
    (head.folder / "ca/issued/foreign.crt").write_bytes((head.folder / "ca/ca.crt").read_bytes())
    head.revoke("--role", "team", "--name", "goes")
    wait_for((head.folder / "enrolment/revoked").exists, "it to be stored")
    head.server.kill()
    (head.folder / "ca/ca.crl").write_bytes(b"")
    (head.folder / "ca/ca.key").unlink()
    again = Head(lab)
    folders = stays, goes, again.enrol(again.token("team", "new"), "new")
    assert [is_denied(lab.client(again.server, certs=each)) for each in folders] == [False, True, False]
