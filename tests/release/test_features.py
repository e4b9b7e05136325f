"""Old and new peers: what has been added since the release is listed, and is not sent to a peer that lacks it."""

import subprocess
import sys

import pytest

from orbit_api import Kind, Operator, Toleration, Unsupported, features
from orbit_api.features import Feature
from orbit_api.transport.channel import open_channel
from orbit_api.v1.constellation_pb2 import WatchRequest
from orbit_api.v1.constellation_pb2_grpc import ConstellationStub
from tests.making import mission, question

CONTRACT = """
import importlib, pkgutil, orbit_api.v1
for module in pkgutil.iter_modules(orbit_api.v1.__path__):
    if module.name.endswith("_pb2"):
        file = importlib.import_module(f"orbit_api.v1.{module.name}").DESCRIPTOR
        for table, parts in (("message_types", "fields"), ("enum_types", "values"), ("services", "methods")):
            for owner in getattr(file, f"{table}_by_name").values():
                print(*(f"{owner.name}.{each.name}" for each in getattr(owner, parts)))
"""
EXISTS = (Toleration("spot", Operator.EXISTS),)


def contract(python):
    return set(subprocess.check_output([python, "-P", "-c", CONTRACT], text=True).split())


def test_all_that_was_added_to_a_released_message_enum_or_service_belongs_to_a_feature(release):
    before, now = contract(release.python), contract(sys.executable)
    owners = {name.partition(".")[0] for name in before} | {"GetStatusRequest", "RegisterResponse"}
    listed = {name for feature in features.FEATURES for name in (*feature.required, *feature.optional)}
    assert {name for name in now - before if name.partition(".")[0] in owners} == listed


@pytest.fixture
def future(monkeypatch):
    """This process takes two things that exist for features that no server lists yet."""
    later = Feature("gangs", "gangs", ("Mission.gang",)), Feature("exists", "Exists", ("Operator.OPERATOR_EXISTS",))
    monkeypatch.setattr(features, "FEATURES", (*features.FEATURES, *later))


def test_each_server_lists_its_features_and_the_release_none(lab, old):
    assert lab.client(lab.constellation("new")).status().features == features.SUPPORTED
    assert lab.client(old.constellation("old")).status().features == ()


def test_a_client_sends_nothing_that_a_server_would_drop_or_misread(lab, future):
    client, fleet = lab.client(lab.constellation("c")), lab.fleet(lab.plane())
    with pytest.raises(Unsupported, match="Constellation c does not support gangs or Exists; upgrade Orbit there"):
        client.apply([mission("plain"), mission("gang", gang=True), mission("tolerant", tolerations=EXISTS)])
    assert not client.snapshot(Kind.MISSION).missions
    assert not client.apply([mission("plain", tolerations=(Toleration("spot"),))])[0].refusal
    with pytest.raises(Unsupported, match=r"the fleet plane at 127\.0\.0\.1:\d+ does not support Exists"):
        fleet.hint(question(tolerations=EXISTS))


def test_a_watcher_is_sent_no_event_that_it_could_not_read(lab):
    patch = "features.FEATURES += (features.Feature('classes', '', ('Event.admitted_mission',)),)"
    lab.program = sys.executable, "-c", f"from orbit_api import features; {patch}; import orbit_cli.__main__"
    server = lab.constellation("c", nodes=0)
    lab.client(server).apply([mission("m")])

    def kinds(*supported):
        with open_channel(server.address) as channel:
            first = next(ConstellationStub(channel).Watch(WatchRequest(features=supported), timeout=30))
        return [event.WhichOneof("record") for event in first.events]

    assert (kinds(), kinds("classes")) == (["capsule"], ["admitted_mission", "capsule"])
