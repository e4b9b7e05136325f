"""The plane as a real process."""

import signal

import grpc
import pytest

from orbit_api import Health, InvalidInput, NameTaken, Question, Shape, Standing, Summary
from orbit_api.client.files.budgets import read_budgets
from orbit_api.v1 import fleet_pb2 as pb
from orbit_api.v1.fleet_pb2_grpc import FleetPlaneStub
from orbit_cli.demo.processes import wait_for
from tests.harness.making import amounts, mission, question


def summary(name, **fields):
    return Summary(name=name, health=Health.HEALTHY, capacity=amounts(cpu=8), **fields)


def test_the_plane_has_five_methods_and_its_replies_to_constellations_are_empty():
    methods = pb.DESCRIPTOR.services_by_name["FleetPlane"].methods_by_name
    assert list(methods) == ["Register", "RecordConsumption", "PlacementHint", "ListConstellations", "GetConsumption"]
    assert not any(method.client_streaming or method.server_streaming for method in methods.values())
    assert [len(methods[name].output_type.fields) for name in ("Register", "RecordConsumption")] == [0, 0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"capacity": {"cpu": "1e30"}}, "summary.capacity.cpu: '1e30' is too large"),
        ({"used": {"memory": "-1"}}, "summary.used.memory: '-1' is negative"),
        ({"free_shapes": [{"count": 1, "free": {"gpu": "9M"}}]}, "summary.free_shapes[0].free.gpu: is more than"),
        ({"free_shapes": [{}] * 65}, "summary.free_shapes: has 65 entries; the limit is 64"),
        ({"settled_intents": ["x" * 70_000]}, "the limit is 65,536"),
    ],
)
def test_an_absurd_summary_is_refused_and_harms_nothing(lab, fields, message):
    plane = lab.plane()
    fleet = lab.fleet(plane)
    fleet.register(summary("a"))
    with grpc.insecure_channel(plane.address) as channel, pytest.raises(grpc.RpcError) as error:
        FleetPlaneStub(channel).Register(pb.RegisterRequest(summary={"name": "a", "health": 1, **fields}), timeout=30)
    assert error.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert message in error.value.details()
    assert [member.summary for member in fleet.constellations().constellations] == [summary("a")]
    assert fleet.hint(question()).hint.constellation == "a"


def test_a_taken_name_is_already_exists(lab):
    fleet = lab.fleet(lab.plane())
    fleet.register(summary("a", id="first"))
    with pytest.raises(NameTaken):
        fleet.register(summary("a", id="second"))


def test_a_listing_larger_than_one_message_is_paged(lab):
    fleet = lab.fleet(lab.plane())
    names = [f"c{number:03}" for number in range(90)]
    for name in reversed(names):
        fleet.register(
            summary(name, free_shapes=(Shape(count=1, free=amounts(cpu=1)),), settled_intents=("x" * 60_000,))
        )
    assert [member.summary.name for member in fleet.constellations().constellations] == names
    assert not fleet.constellations(brief=True).constellations[0].summary.free_shapes


def test_sighup_reloads_budgets_and_a_bad_file_keeps_the_old_ones(lab, write):
    budgets = write("budgets.yaml", 'teams: {ml: {cpu: "1"}}')
    plane = lab.plane("--budgets", budgets)
    fleet = lab.fleet(plane)
    for count, (text, cpu_milli) in enumerate(
        (("teams: {ml: {cpu: 2}}", 2000), ("teams: {ml: {cpu: lots}}", 2000), ("", 2000))
    ):
        budgets.write_text(text)
        plane.process.send_signal(signal.SIGHUP)
        wait_for(lambda count=count: sum("reloaded" in each["event"] for each in plane.events()) > count, "a reload")
        assert fleet.consumption("ml")[0].budget == {"cpu": cpu_milli}


def test_a_bad_budgets_file_names_its_place(write):
    with pytest.raises(InvalidInput, match=r"b\.yaml, line 3: teams\.web\.memory: 4m is thousandths"):
        read_budgets(write("b.yaml", "teams:\n  ml: {cpu: 1}\n  web: {memory: 4m}"))
    with pytest.raises(InvalidInput, match="team: is not a known key; did you mean teams"):
        read_budgets(write("b.yaml", "team: {}"))


def test_maintenance_retirement_and_return_reach_the_plane_at_once(lab):
    plane = lab.plane()
    server = lab.constellation("c", "--fleet", plane.address, every="1h")
    fleet, client = lab.fleet(plane), lab.client(server)

    def listed():
        return [(each.health, each.summary.health_reason) for each in fleet.constellations().constellations]

    wait_for(listed, "the first report")
    client.apply([mission("web")])
    lab.orbit("constellation", "maintain", "--reason", "new switches", "--constellation", server.address)
    wait_for(lambda: listed() == [(Health.DEGRADED, "maintenance: new switches")], "it to be degraded")
    assert (fleet.hint(question()).hint, len(fleet.consumption())) == (None, 1)
    lab.orbit("constellation", "retire", "--constellation", server.address)
    wait_for(lambda: not listed(), "it to be gone")
    assert fleet.consumption() == ()
    client.set_standing(Standing())
    wait_for(lambda: listed() == [(Health.HEALTHY, "")], "it to be back")


def test_a_constellation_with_no_disk_is_heard_at_once_after_a_restart(lab):
    plane = lab.plane("--stale-after", "1h")
    fleet, first = lab.fleet(plane), lab.constellation("c", "--fleet", plane.address)
    wait_for(lambda: fleet.constellations().constellations, "the first report")
    impostor = lab.constellation("c", "--fleet", plane.address, nodes=9)
    wait_for(lambda: "another id" in impostor.log.read_text(), "the impostor to be refused")
    first.kill()
    lab.constellation("c", "--fleet", plane.address, nodes=3, listen=first.address)
    wait_for(lambda: fleet.constellations().constellations[0].summary.node_count == 3, "the restart to be heard")


@pytest.mark.parametrize(
    ("key", "amount"), [("requests.cpu", "3"), ("limits.cpu", "5500m"), ("count/pods", "1"), ("missions", "1")]
)
def test_a_budget_binds_each_key_that_a_quota_knows_and_warns_of_others(lab, write, key, amount):
    plane = lab.plane("--budgets", write("budgets.yaml", f"teams: {{ml: {{{key}: {amount}, services: 1}}}}"))
    fleet, cluster = lab.fleet(plane), lab.client(lab.constellation("c", "--fleet", plane.address))
    asked = Question.about([work := mission("m", 2, limits={"cpu": 3}, team="ml")])
    wait_for(lambda: fleet.hint(asked).hint, "a hint")
    cluster.apply([work])
    wait_for(lambda: fleet.hint(asked).over_budget, "the budget to bind")
    (team,) = fleet.consumption()
    assert team.amount.keys() == {"cpu", "pods"} | team.budget.keys() - {"services"}
    assert [each["keys"] for each in plane.events() if "keys" in each] == [["services"]]
