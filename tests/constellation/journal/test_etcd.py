"""The journal against what etcd really does, in its oldest and a current version."""

import random
import time

import pytest

from constellation.journal.errors import JournalError
from constellation.journal.etcd.client import PART_BYTES, put
from constellation.journal.etcd.election import LEASE_S
from constellation.journal.etcd.journal import EtcdJournal
from constellation.journal.image import Image
from constellation.journal.interface import new_identity
from constellation.journal.opening import restore_into
from orbit_api import Labels
from tests.harness.etcd import EtcdCluster
from tests.harness.lab import program
from tests.harness.making import node, work

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("version", ["etcd", "etcd-current"])]


def test_a_journal_of_many_megabytes_opens_again(lab, start_etcd, version):
    etcd, rng = start_etcd(members=1, version=version), random.Random(0)
    server = lab.constellation("c", *etcd.flag)
    missions = [work(f"m{n}", "x", payload={"env": Labels(BIG=rng.randbytes(60_000).hex())}) for n in range(150)]
    lab.client(server).apply(missions)
    server.stop()
    assert [each.mission for each in lab.client(lab.constellation("c", *etcd.flag)).snapshot().missions] == missions


def test_large_values_after_many_small_ones_are_read(start_etcd, version):
    etcd, sizes = start_etcd(members=1, version=version).client, [1] * 40 + [PART_BYTES] * 20 + [1] * 5
    for number, size in enumerate(sizes):
        etcd.call("kv/put", 10, **put(f"k{number:03}", b"x" * size)["request_put"])
    assert [len(each.value) for each in etcd.items("k", "l")] == sizes


def test_a_gateway_that_is_off_is_named(lab, tmp_path, version):
    etcd = EtcdCluster(program(version), tmp_path / "etcd", 1, ["--enable-grpc-gateway=false"], None)
    try:
        server = lab.constellation("c", *etcd.flag)
        assert (server.process.wait(30), "--enable-grpc-gateway=true" in server.log.read_text()) == (1, True)
    finally:
        etcd.close()


def test_a_gateway_that_refuses_the_certificate_is_named(start_etcd, issue, version):
    etcd = start_etcd(members=1, certs=issue("plane", "etcd"), version=version).client
    etcd.call("auth/user/add", name="root", options={"no_password": True})
    etcd.call("auth/role/add", name="root")
    etcd.call("auth/user/grant", user="root", role="root")
    etcd.call("auth/enable")
    with pytest.raises(JournalError, match="refuses a client certificate that has a CN"):
        etcd.call("kv/range", key="AA==")


def test_a_process_without_certificates_cannot_join_a_constellation_that_has_them(lab, start_etcd, issue, version):
    etcd = start_etcd(members=1, version=version)
    leader = lab.constellation("c", *etcd.flag, "--certs", issue("constellation", "c"))
    leader.await_event("leading")
    for _ in ("beside the leader", "in its place"):
        plain = lab.constellation("c", *etcd.flag)
        assert (plain.process.wait(20), "needs --certs too" in plain.log.read_text()) == (1, True)
        leader.stop()


def test_a_restore_may_take_longer_than_a_lease(start_etcd, version, monkeypatch):
    etcd = start_etcd(members=1, version=version)
    to_bytes, image = Image.to_bytes, Image.of_records(new_identity("c"), 7, [node("kept")])
    monkeypatch.setattr(Image, "to_bytes", lambda image: time.sleep(LEASE_S + 2) or to_bytes(image))
    restore_into(EtcdJournal(etcd.client, "c", ""), image)
    journal = EtcdJournal(etcd.client, "c", "")
    assert journal.try_to_lead()
    assert list(journal.load().state.nodes) == ["kept"]
