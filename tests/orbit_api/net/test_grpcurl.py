"""The real grpcurl, with no proto files."""

import hashlib
import json
import subprocess

import pytest

from orbit_api.primitives.version import PROTOCOL


@pytest.fixture
def curl(grpcurl):
    def curl(server, *words, body=None, flags=(), code=0):
        data = ["-d", json.dumps(body)] if body is not None else []
        command = [grpcurl, "-plaintext", *flags, *data, server.address, *words]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert code in (None, result.returncode), result.stderr
        return result.stdout + result.stderr

    return curl


def call_every_method(curl, server, service, bodies, refused=()):
    assert {service, "grpc.health.v1.Health"} <= set(curl(server, "list").split())
    assert "SERVING" in curl(server, "grpc.health.v1.Health/Check", body={"service": service})
    assert sorted(curl(server, "list", service).split()) == sorted(f"{service}.{method}" for method in bodies)
    replies = {}
    for method, body in bodies.items():
        assert f"rpc {method} (" in curl(server, "describe", f"{service}.{method}")
        assert f"message {method}Request" in curl(server, "describe", f"orbit.v1.{method}Request")
        endless = (
            {"flags": ("-max-time", "1"), "code": None} if method in ("Watch", "Follow", "ReadLog", *refused) else {}
        )
        replies[method] = curl(server, f"{service}/{method}", body=body, **endless)
    return replies


def test_every_method_of_the_plane(lab, curl, write):
    plane = lab.plane("--budgets", write("budgets.yaml", "teams: {ml: {cpu: 100}}"))
    order = {"id": "7f3a", "epoch": 1, "sequence": 7}
    summary = {
        "name": "eu-1",
        **order,
        "address": "127.0.0.1:7401",
        "health": "HEALTH_HEALTHY",
        "capacity": {"cpu": "160", "memory": "640Gi"},
        "used": {"cpu": "40", "memory": "64Gi"},
        "node_count": 10,
        "mission_count": 3,
        "labels": {"region": "eu"},
        "free_shapes": [{"count": 10, "free": {"cpu": "8", "memory": "32Gi", "pods": "90"}}],
    }
    bodies = {
        "Register": {"summary": summary},
        "RecordConsumption": {"constellation": "eu-1", **order, "teams": [{"team": "ml", "amount": {"cpu": "40500m"}}]},
        "PlacementHint": {
            "needs": {"cpu": "500m"},
            "replicas": 1,
            "team": "ml",
            "selector": {"region": "eu"},
            "intent_id": "a1",
        },
        "ListConstellations": {},
        "GetConsumption": {},
    }
    replies = {
        name: json.loads(text) for name, text in call_every_method(curl, plane, "orbit.v1.FleetPlane", bodies).items()
    }
    assert replies["Register"] == replies["RecordConsumption"] == {}
    assert replies["PlacementHint"]["hint"].items() >= {"constellation": "eu-1", "score": 0.75}.items()
    (member,) = replies["ListConstellations"]["constellations"]
    assert (member["health"], member["summary"]["capacity"]) == ("HEALTH_HEALTHY", summary["capacity"])
    (team,) = replies["GetConsumption"]["teams"]
    assert (team["amount"], team["budget"]) == ({"cpu": "40500m"}, {"cpu": "100"})
    error = curl(plane, "orbit.v1.FleetPlane/PlacementHint", body={"needs": {"cpu": "lots"}}, code=64 + 3)
    assert "needs.cpu: 'lots' is not a quantity" in error


def test_every_method_of_a_constellation(lab, curl):
    proposals = {"proposals": [{"mission": {"name": "web", "modules": [{"requests": {"cpu": "1"}}]}}]}
    web = {"kind": "KIND_MISSION", "name": "web"}
    calls = {
        "DryRun": (proposals, "EFFECT_CREATED"),
        "Apply": (proposals, "EFFECT_CREATED"),
        "Scale": ({"mission": "web", "replicas": 2}, "EFFECT_CHANGED"),
        "Wait": ({"missions": [web]}, '"placed": 2'),
        "Snapshot": ({"kinds": ["KIND_CAPSULE"]}, "CAPSULE_STATE_PLACED"),
        "Watch": ({}, '"name": "web"'),
        "ReadLog": ({"mission": "web"}, "has no agent, so it runs nothing"),
        "Recommend": ({}, ""),
        "Release": ({"mission": "web"}, "EFFECT_UNCHANGED"),
        "Hold": ({"mission": "web"}, "EFFECT_CHANGED"),
        "Cancel": ({"mission": "web"}, "EFFECT_CHANGED"),
        "Retry": ({"mission": "web"}, "EFFECT_CHANGED"),
        "ListQueue": ({}, ""),
        "Backup": ({}, '"data"'),
        "Cordon": ({"node": "c-n0"}, "EFFECT_CHANGED"),
        "Drain": ({"node": "c-n1"}, "EFFECT_CHANGED"),
        "SetStanding": ({"standing": {"maintenance": "moving"}}, "EFFECT_CHANGED"),
        "GetStatus": ({}, "HEALTH_DEGRADED"),
        "Delete": ({"ref": web}, "EFFECT_DELETED"),
    }
    bodies = {method: body for method, (body, _) in calls.items()}
    replies = call_every_method(curl, lab.constellation("c"), "orbit.v1.Constellation", bodies)
    assert [method for method, (_, expected) in calls.items() if expected not in replies[method]] == []


def test_every_method_for_agents(lab, curl):
    constellation = lab.constellation("c", nodes=0)
    web = {"name": "web", "modules": [{"payloads": [{"command": ["serve"]}]}]}
    curl(constellation, "orbit.v1.Constellation/Apply", body={"proposals": [{"mission": web}]})
    refused = "GetUpload", "PutResults", "GetEarlierResults", "GetSecrets"
    bodies = {
        "Report": {"node": {"name": "n", "agent": "a1", "capacity": {"cpu": "4"}}},
        "Follow": {"node": "n", "agent": "a1"},
        "SendLog": {"id": 1},
        "Reply": {"id": 1},
        **{method: {"node": "n"} for method in refused},
    }

    def as_an_agent(*words, flags=(), **settings):
        return curl(*words, flags=(*flags, "-H", f"orbit-protocol: {PROTOCOL}"), **settings)

    replies = call_every_method(as_an_agent, constellation, "orbit.v1.Agents", bodies, refused)
    assert json.loads(replies["Report"])["report_every"] == "15s"
    assert '"serve"' in replies["Follow"]
    assert "not on this node" in replies["GetSecrets"]


def test_every_method_for_capsules(lab, curl):
    capsule = {"capsule": {"mission": "none"}}
    bodies = {
        "Upload": {"part": {"digest": f"sha256:{hashlib.sha256(b'a').hexdigest()}", "size": 1, "data": "YQ=="}},
        "Download": capsule,
        "Exec": capsule | {"session": {"id": "0" * 32, "command": ["true"]}},
        "WriteInput": capsule,
    }
    replies = call_every_method(curl, lab.constellation("c"), "orbit.v1.Capsules", bodies, list(bodies)[1:])
    assert json.loads(replies.pop("Upload")) == {"stored": "1"}
    assert all("there is no such capsule" in each for each in replies.values())


def test_describe_shows_the_comments(lab, curl):
    assert "// It is for movable work." in curl(lab.plane(), "describe", "orbit.v1.PlacementHintRequest")
    assert "// Cordons a node and" in curl(lab.constellation("c"), "describe", "orbit.v1.Constellation.Drain")
