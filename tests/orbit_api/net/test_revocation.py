"""Certificates that are withdrawn, or are not a server's own."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from orbit_api import ConstellationClient, Denied, FleetClient, Unreachable
from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import free_addresses


def is_denied(call):
    try:
        call()
    except Denied as error:
        return "has been revoked" in str(error)
    return False


def test_a_revoked_holder_is_denied_and_its_idle_stream_ends_with_no_restart(lab, issue, tmp_path):
    head, top = issue("constellation", "c"), issue("plane", "p")
    leaked, other = issue("team", "ml"), issue("team", "web")
    cluster, plane = lab.constellation("c", "--certs", head), lab.plane("--certs", top)
    thief, bystander = lab.client(cluster, certs=leaked), lab.client(cluster, certs=other)
    with ThreadPoolExecutor() as pool:
        watch = thief.watch(thief.status().index - 1)
        next(watch)
        idle = pool.submit(next, watch)
        try:
            lab.orbit("certs", "revoke", "--ca", tmp_path / "ca", "--role", "team", "--name", "ml", "--into", head)
            assert is_denied(lambda: idle.result(20))
            assert is_denied(thief.status)
        finally:
            thief.close()
    assert bystander.status().name == "c"

    with FleetClient(plane.address, certs=leaked, timeout_s=10) as fleet:
        fleet.constellations()
        lab.orbit("certs", "trust", top, tmp_path / "ca" / "ca.crl")
        wait_for(lambda: is_denied(fleet.constellations), "the plane to take up the list")
        (top / "ca.crl").write_text("-----BEGIN X509 CRL-----")
        plane.await_event("cannot load the new revocation list; the old list still applies")
        assert is_denied(fleet.constellations)
    assert lab.client(cluster, certs=issue("team", "ml")).status().name == "c"


def test_a_mistaken_revocation_changes_nothing(lab, issue, tmp_path):
    own, foreign = issue("team", "ml"), issue("team", "ml", ca="other")
    for words, cause in (
        ((own, foreign), "is not a certificate that the CA"),
        (("--role", "team", "--name", "lm"), "no record of a certificate for team lm"),
        (("--name", "ml"), "give both --role and --name"),
        ((own, "--into", tmp_path / "nowhere"), "no such file"),
    ):
        assert cause in lab.orbit("certs", "revoke", "--ca", tmp_path / "ca", *words, code=1).stderr
    assert not (tmp_path / "ca" / "ca.crl").exists()


def test_a_server_refuses_a_certificate_of_another_role(lab, issue):
    for server, role in (
        (lab.plane("--certs", issue("constellation", "c")), "plane"),
        (lab.constellation("c", "--certs", issue("plane", "c")), "constellation"),
    ):
        assert (server.process.wait(20), f"issued with --role {role}" in server.log.read_text()) == (1, True)


def test_failed_calls_leave_no_channel_open(issue, monkeypatch):
    opened, closed, open_channel = [], [], grpc.secure_channel

    def counting(*arguments):
        opened.append(channel := open_channel(*arguments))
        close = channel.close
        channel.close = lambda: closed.append(close())
        return channel

    monkeypatch.setattr(grpc, "secure_channel", counting)
    with ConstellationClient(*free_addresses(1), certs=issue("team", "ml")) as client:
        for attempt in range(12):
            if attempt % 3 == 0:
                issue("team", "ml")
            with pytest.raises(Unreachable):
                client.status()
        assert (len(opened), len(opened) - len(closed)) == (4, 2)
    assert len(closed) == 4
