import pytest

from orbit_api.client.kubernetes.reporter.objects import read_pod


@pytest.mark.parametrize(
    ("status", "cpu_milli"),
    [
        ({}, 8000),
        ({"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Deferred"}]}, 8000),
        ({"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}, 2000),
        ({"resize": "Infeasible"}, 2000),
    ],
)
def test_a_resize_counts_unless_it_can_never_be_made(status, cpu_milli):
    held = {"name": "c", "resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "2"}}
    spec = {"nodeName": "n", "containers": [{"name": "c", "resources": {"requests": {"cpu": "8"}}}]}
    pod = {"metadata": {"namespace": "a"}, "spec": spec, "status": status | {"containerStatuses": [held]}}
    assert read_pod(pod).requests == {"cpu": cpu_milli}
