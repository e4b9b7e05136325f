import pytest

from orbit_api import Cause, Reason, Refusal
from orbit_api.v1 import reasons_pb2
from orbit_cli.demo.processes import wait_for
from tests.harness.making import job as sized, node, quota, share


def test_the_wire_has_the_same_codes_and_each_cause_is_one():
    assert reasons_pb2.Reason.keys() == [f"REASON_{each.name}" for each in Reason]
    assert [Refusal(each, "no").why.code.name for each in Cause] == [each.name for each in Cause]


def test_json_has_a_code_beside_each_reason_for_waiting(rig, lab):
    rig.apply(node("n", 4), share("small", most={"cpu": 1}), quota("poor", requests_cpu=1))
    rig.apply(sized("first", 4), sized("big", 8), sized("apart", node_selector={"a": "b"}), sized("held", held=True))
    rig.apply(sized("later", after=("first",)), sized("greedy", 2, team="small"))
    expected = {
        "big": "NoRoom",
        "apart": "NoMatchingNode",
        "held": "Held",
        "later": "Dependency",
        "greedy": "ShareLimit",
    }
    wait_for(lambda: {each["name"]: each["reason_code"] for each in lab.json("queue", *rig.at)} == expected, "codes")
    listed = {each["name"]: each["reason_code"] for each in lab.json("get", "missions", *rig.at)}
    assert listed == expected | {"first": ""}
    over = "{kind: Mission, name: x, team: poor, modules: [{requests: {cpu: 2}}]}"
    for verb in ("apply", "submit"):
        assert [each["reason_code"] for each in lab.json(verb, "-f", "-", *rig.at, stdin=over, code=1)] == ["OverQuota"]


@pytest.mark.slow
def test_json_has_a_code_beside_each_reason_for_ending(rig, lab):
    rig.agent()
    endings = {
        "Completed": ["true"],
        "Error": ["false"],
        "StartError": ["no-such-program"],
        "DeadlineExceeded": ["--time-limit", "100ms", "sleep", "60"],
    }
    for code, words in endings.items():
        rig.orbit("run", "-d", "--name", code.lower(), *words)
    rig.orbit("wait", *map(str.lower, endings), code=1)
    for listing in (("get", "capsules"), ("history",)):
        codes = {each["mission"]: each["reason_code"] for each in lab.json(*listing, *rig.at)}
        assert codes == {each.lower(): each for each in endings}
