import json

import pytest

from orbit_api import Autoscaler, InvalidInput, Pace, Percents, Portion, RateLimit, Select, read_files
from tests.harness.making import amounts


@pytest.fixture
def read(write):
    def read(version, **spec):
        spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 9} | spec
        kind = {"apiVersion": f"autoscaling/{version}", "kind": "HorizontalPodAutoscaler"}
        return read_files(write("h.json", json.dumps(kind | {"metadata": {"name": "h"}, "spec": spec}))).specs[0]

    return read


def resource(name, **target):
    return {"type": "Resource", "resource": {"name": name, "target": target}}


def test_v1_and_its_default(read):
    assert read("v1", targetCPUUtilizationPercentage=60).percent_targets == {"cpu": 60}
    assert read("v1").percent_targets == {"cpu": 80}


def test_v2_reads_as_orbits_own_yaml_does(read, write):
    metrics = [resource("cpu", type="Utilization", averageUtilization=50), resource("memory", averageValue="1Gi")]
    policies = [
        {"type": "Percent", "value": 10, "periodSeconds": 60},
        {"type": "Pods", "value": 2, "periodSeconds": 30},
    ]
    behavior = {
        "scaleUp": {"tolerance": "50m"},
        "scaleDown": {"stabilizationWindowSeconds": 0, "selectPolicy": "Min", "policies": policies},
    }
    own = """
        {kind: Autoscaler, name: h, mission: web, min_replicas: 2, max_replicas: 9, utilization: {cpu: 50%},
         average: {memory: 1Gi}, up: {tolerance: 0.05},
         down: {window_s: 0, select: Min, limits: [{change: 10%, period_s: 60}, {change: 2, period_s: 30}]}}
    """
    limits = (RateLimit(change=Portion("10%"), period_s=60), RateLimit(change=Portion("2"), period_s=30))
    expected = Autoscaler(
        name="h",
        mission="web",
        min_replicas=2,
        max_replicas=9,
        utilization=Percents(cpu=50),
        average=amounts(memory="1Gi"),
        up=Pace(tolerance=0.05),
        down=Pace(window_s=0, select=Select.MIN, limits=limits),
    )
    assert read("v2", minReplicas=2, metrics=metrics, behavior=behavior) == expected
    assert read_files(write("own.yaml", own)).specs == [expected]


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        *[
            ({"metrics": [{"type": kind}]}, f"metrics.0..type: Orbit has no '{kind}' metrics")
            for kind in ("Pods", "Object", "External", "ContainerResource")
        ],
        ({"metrics": [resource("nvidia.com/gpu", averageUtilization=5)]}, "not on 'nvidia.com/gpu'"),
        ({"metrics": [resource("cpu", type="Utilization")]}, "needs either averageUtilization or averageValue"),
        ({"minReplicas": 10}, "spec.maxReplicas: must be from 10"),
        ({"minReplica": 2}, "minReplica: is not a known key"),
        ({"scaleTargetRef": {"kind": "Rollout", "name": "x"}}, "not a 'Rollout'"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(read, spec, error):
    with pytest.raises(InvalidInput, match=error):
        read("v2", **spec)
