import pytest

from orbit_api import Kind
from orbit_cli.demo.processes import wait_for
from tests.harness.making import work
from tests.harness.rig import Rig

MANIFEST = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: burner}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: c
          command: [sh, -c, "while :; do [ -e LOAD ] || sleep 0.2; done"]
          resources: {requests: {cpu: 200m}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: burner}
spec:
  scaleTargetRef: {kind: Deployment, name: burner}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
  behavior: {scaleDown: {stabilizationWindowSeconds: 6}}
"""


@pytest.mark.slow
def test_a_cpu_burner_scales_up_and_after_its_window_down_with_the_plane_dead(lab, write, tmp_path):
    plane, load = lab.plane(), tmp_path / "load"
    rig = Rig(lab, "--fleet", plane.address)
    rig.agent()
    manifest = write("burner.yaml", MANIFEST.replace("LOAD", str(load)))
    wait_for(
        lambda: any(each.summary.node_count for each in lab.fleet(plane).constellations().constellations), "a report"
    )
    lab.orbit("submit", "-f", manifest, "--fleet", plane.address)
    plane.kill()

    def status():
        return rig.client.snapshot(Kind.AUTOSCALER).autoscaler_statuses[0]

    wait_for(lambda: status().decision.startswith("Stays at 1: cpu is at"), "a decision")
    load.touch()
    wait_for(lambda: status().replicas == 3, "the step up")
    rig.ready("burner")
    assert "Mission default/burner unchanged" in rig.orbit("apply", "-f", manifest).stdout
    assert "Scaled from" in rig.orbit("describe", "burner").stdout
    load.unlink()
    wait_for(lambda: "held back by its 6s window" in status().decision, "the window")
    wait_for(lambda: status().replicas == 1 and len(lab.live_runs()) == 1, "the step down")

    rig.server.kill()
    rig.restart()
    assert lab.json("get", "hpa", *rig.at)[0].items() >= {"max_replicas": 3, "replicas": 1}.items()
    rig.orbit("delete", "autoscaler", "burner")


def test_recommend_from_a_constellation(rig, lab):
    rig.agent()
    assert "too little history" in rig.orbit("recommend").stderr
    rig.apply(work("hog", "tail", "/dev/zero", limits={"memory": "50Mi"}))
    rig.until("hog", lambda each: each.execution.oom_kills)
    (advice,) = lab.json("recommend", *rig.at)
    assert (advice["name"], advice["requests"], advice["limits"]) == ("hog", {}, {"memory": "150Mi"})
    assert "too little history" in rig.orbit("recommend", "hog").stdout
