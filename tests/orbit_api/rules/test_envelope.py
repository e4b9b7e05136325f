import json

import pytest

from orbit_api import InvalidInput, Module, Payload, Resources
from orbit_api.rules.envelope import qos_class
from tests.harness.making import amounts


def payload(name, sidecar=False, requests=None, limits=None):
    return Payload(
        name=name, sidecar=sidecar, requests=Resources.parse(requests or {}), limits=Resources.parse(limits or {})
    )


@pytest.mark.parametrize("side", ["requests", "limits"])
def test_kubernetes_effective_resources(data, side):
    for case in json.loads((data / "kubernetes-rules" / "pod_effective_resources.json").read_text())[side]:
        module = Module(
            payloads=tuple(payload(f"c{n}", **{side: each}) for n, each in enumerate(case["containers"])),
            init_payloads=tuple(
                payload(f"i{n}", each["sidecar"], **{side: each["resources"]})
                for n, each in enumerate(case["init_containers"])
            ),
            overhead=Resources.parse(case["overhead"]),
        )
        assert getattr(module.envelope, side) == Resources.parse(case["expected"]), case


def test_kubernetes_qos_classes(data):
    def pair(each):
        return Resources.parse(each["requests"]), Resources.parse(each["limits"])

    for case in json.loads((data / "kubernetes-rules" / "qos.json").read_text()):
        parts = [case["pod_resources"]] if "pod_resources" in case else case["containers"] + case["init_containers"]
        assert qos_class(list(map(pair, parts))) == case["expected"], case


def test_a_capsules_own_resources_alone_decide_its_class():
    whole, burstable = amounts(cpu=1, memory="1Gi"), (payload("app", requests={"cpu": "1m"}),)
    assert Module(payloads=burstable).envelope.qos == "Burstable"
    assert Module(payloads=burstable, requests=whole, limits=whole).envelope.qos == "Guaranteed"


def test_an_init_payload_runs_beside_only_the_sidecars_before_it():
    sidecar, init = payload("sidecar", True, {"cpu": 1}), payload("init", False, {"cpu": 3})
    app = (payload("app", False, {"cpu": 2}),)
    assert Module(init_payloads=(sidecar, init), payloads=app).envelope.requests == amounts(cpu=4)
    assert Module(init_payloads=(init, sidecar), payloads=app).envelope.requests == amounts(cpu=3)


def test_a_limit_sets_a_missing_request_and_no_other():
    limits = {"cpu": 2, "memory": "1Gi", "gpu": 1}
    module = Module(payloads=(payload("app", requests={"cpu": "100m", "memory": 0}, limits=limits),))
    assert module.envelope.requests == amounts(cpu="100m", gpu=1)
    assert Module(payloads=(payload("app", limits=limits),)).envelope.qos == "Guaranteed"


def test_a_request_above_its_limit_is_refused():
    with pytest.raises(InvalidInput, match=r"requests\.cpu: the request, 2, is above the limit, 1"):
        payload("app", requests={"cpu": 2}, limits={"cpu": 1})


def test_a_capsule_cannot_ask_for_less_than_its_payloads():
    with pytest.raises(InvalidInput, match="less than the 2 that the Payloads request"):
        Module(requests=amounts(cpu=1), payloads=(payload("app", requests={"cpu": 2}),))
