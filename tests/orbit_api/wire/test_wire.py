import dataclasses
from datetime import timedelta

import pytest

from orbit_api import (
    AffinityTerm,
    Answer,
    Hint,
    InvalidInput,
    Labels,
    Mission,
    Module,
    Node,
    Operator,
    Payload,
    Proposal,
    Question,
    Requirement,
    Restart,
    Spread,
    Summary,
    Taint,
    TaintEffect,
    Toleration,
    wire,
)
from orbit_api.model import agents, execution, hints, mission, policy, proposals, records, reports, running, scaling
from orbit_api.rules import constraints
from orbit_api.v1 import agents_pb2, common_pb2, constellation_pb2, fleet_pb2, objects_pb2
from tests.harness.making import amounts, node, question

MESSAGES = {
    name: descriptor
    for stubs in (agents_pb2, common_pb2, objects_pb2, fleet_pb2, constellation_pb2)
    for name, descriptor in stubs.DESCRIPTOR.message_types_by_name.items()
}
VALUES = {
    name: value
    for source in (
        agents,
        execution,
        running,
        scaling,
        hints,
        mission,
        policy,
        proposals,
        records,
        reports,
        constraints,
    )
    for name, value in vars(source).items()
}


@pytest.mark.parametrize("name", sorted(MESSAGES.keys() & VALUES.keys() - {"Proposal", "Event"}))
def test_a_value_and_its_message_have_the_same_fields(name):
    fields = dataclasses.fields(VALUES[name])
    assert {field.name for field in fields} == set(MESSAGES[name].fields_by_name)
    for field in fields:
        # proto3 drops a plain false, and the reader would take the default in its place.
        if field.default is True or field.default is None:
            wire_field = MESSAGES[name].fields_by_name[field.name]
            assert wire_field.has_presence or wire_field.enum_type, field.name


def test_values_come_back_from_the_wire_as_they_were():
    module = Module(
        name="api",
        replicas=0,
        payloads=(Payload(requests=amounts(cpu=0), limits=amounts(cpu=2), command=("a", ""), env=Labels(A="")),),
        init_payloads=(Payload(name="proxy", sidecar=True),),
        node_affinity=(AffinityTerm((Requirement("size", Operator.GT, ("3",)),)), AffinityTerm()),
        tolerations=(Toleration(operator=Operator.EXISTS), Toleration("a", effect=TaintEffect.NO_EXECUTE)),
        spread=(Spread(required=False),),
        restart=Restart.NEVER,
    )
    hint = Hint(constellation="a", score=0.0, reason="", address="", age=timedelta(seconds=1.5))
    for value, message_type in (
        (
            Proposal(Mission(name="m", modules=(module,), priority=0, preempts=False), if_version=0),
            constellation_pb2.Proposal,
        ),
        (node("n", ready=False, cordoned=False, taints=(Taint("t"),)), objects_pb2.Node),
        (question(2, replicas=3, selector={"a": "b"}), fleet_pb2.PlacementHintRequest),
        (Answer(hint=hint, alternatives=(hint,)), fleet_pb2.PlacementHintResponse),
    ):
        sent = wire.encode(value, message_type).SerializeToString()
        assert wire.decode(type(value), message_type.FromString(sent)) == value


@pytest.mark.parametrize(
    ("value_type", "message", "error"),
    [
        (Summary, fleet_pb2.Summary(name="a"), "health: is required"),
        (Summary, fleet_pb2.Summary(health=1), "name: must not be empty"),
        (Summary, fleet_pb2.Summary(name="a", health=9), "health: 9 is not a Health"),
        (Summary, fleet_pb2.Summary(name="a", health=1, address="unix:/x"), "address: 'unix:/x' is not an address"),
        (Summary, fleet_pb2.Summary(name="a", health=1, free_shapes=[{"node_class": 0}]), "free_shapes[0].node_class"),
        (Question, fleet_pb2.PlacementHintRequest(modules=[{}, {"needs": {"cpu": "x"}}]), "modules[1].needs.cpu: 'x'"),
        (Question, fleet_pb2.PlacementHintRequest(replicas=-1), "replicas: must be from 1"),
        (Node, objects_pb2.Node(name="a\x1b[2J"), "name: 'a\\x1b[2J' has a control character"),
        (Proposal, constellation_pb2.Proposal(), "spec: is required"),
    ],
)
def test_a_bad_message_is_refused_with_the_path_to_the_field(value_type, message, error):
    with pytest.raises(InvalidInput) as raised:
        wire.decode(value_type, message)
    assert str(raised.value).startswith(error)
