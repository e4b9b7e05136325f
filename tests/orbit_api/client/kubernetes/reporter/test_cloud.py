"""Hints on nodes as a cloud labels them, beside a real API server and kube-scheduler."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import cloud
from orbit_api import Health, Question, Resources, read_files
from orbit_cli.demo.processes import wait_for
from tests.harness.kubernetes import Kube
from tests.harness.making import question
from tests.orbit_api.client.kubernetes.reporter.test_reporter import GPU, container, pod, summary_where

HOSTNAME = "kubernetes.io/hostname"


def add_cloud_nodes(kube, count, rng):
    """Gives each node with what is free on it."""
    nodes = [(node, cloud.in_use(node, rng)) for node in cloud.cloud_nodes(count, rng)]

    def add(node, used):
        kube.add_node(node.name, dict(node.labels), **node.allocatable.spelled())
        kube.add_pod(pod(node.name, spec={"nodeName": node.name}, **used.spelled()))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, *zip(*nodes, strict=True)))
    return [(node, {name: node.allocatable[name] - used[name] for name in used}) for node, used in nodes]


def counted(fleet, pods):
    """Once a summary has been made after that many pods were bound, and none waits."""
    return summary_where(fleet, lambda each: each.used.get("pods", 0) == pods and not each.pending, 60)


def test_selectors_hold_on_600_nodes_and_kube_scheduler_agrees(kube, lab, write):
    rng, plane = random.Random(4), lab.plane()
    nodes, fleet = add_cloud_nodes(kube, 600, rng), lab.fleet(plane)
    kube.report_to(plane, "--report-every", "300ms")
    counted(fleet, 600)
    verdicts = Counter()
    for _ in range(400):
        needs = Resources.parse({"cpu": rng.choice([1, 3, 10, 30]), "memory": f"{rng.choice([1, 8, 60])}Gi"})
        asked = Question(needs=needs, node_selector=cloud.selection(rng), replicas=rng.choice([1, 1, 4]))
        held = sum(min(free[k] // n for k, n in needs.items()) for node, free in nodes if asked.selects(node.labels))
        verdicts[bool(fleet.hint(asked).hint), held >= asked.replicas] += 1
    assert verdicts.keys() == {(True, True), (False, False)}

    kube.start_scheduler()
    verdicts.clear()
    for number in range(40):
        own = {"labelSelector": {"matchLabels": {"app": f"w{number}"}}}
        spread = {
            "topologyKey": rng.choice([cloud.ZONE, cloud.CAPACITY_TYPE]),
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
        }
        apart = {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                own | {"topologyKey": rng.choice([cloud.ZONE, HOSTNAME])}
            ]
        }
        spec = rng.choice([{"topologySpreadConstraints": [own | spread]}, {"affinity": {"podAntiAffinity": apart}}])
        selector = {cloud.TYPE: rng.choice(cloud.VALUES[cloud.TYPE]), cloud.POOL: rng.choice(cloud.VALUES[cloud.POOL])}
        spec |= {"nodeSelector": selector, "containers": [container(cpu=rng.choice(["1", "2", "9"]))]}
        template, replicas = {"metadata": {"labels": {"app": f"w{number}"}}, "spec": spec}, rng.choice([2, 4, 5, 9])
        work = {"kind": "Deployment", "metadata": {"name": "w"}, "spec": {"replicas": replicas, "template": template}}
        counted(fleet, 600)
        answer = fleet.hint(Question.about(read_files(write("work.json", json.dumps(work))).missions))
        bound = []
        for replica in range(replicas):  # One at a time, so that each verdict is final.
            path = f"namespaces/default/pods/w{number}-{replica}"
            kube.add_pod(
                {
                    "metadata": {
                        "name": f"w{number}-{replica}",
                        "namespace": "default",
                        "labels": {"app": f"w{number}"},
                    },
                    "spec": spec,
                }
            )
            wait_for(lambda path=path: kube.call("GET", path)["status"].get("conditions"), "kube-scheduler", 60)
            bound.append("nodeName" in kube.call("GET", path)["spec"])
        assert all(bound) == bool(answer.hint), (work, answer)
        verdicts[all(bound)] += 1
        kube.call("DELETE", f"namespaces/default/pods?labelSelector=app%3Dw{number}&gracePeriodSeconds=0")
    assert min(verdicts[True], verdicts[False]) >= 5


@pytest.mark.parametrize("has_plugin", [True, False])
def test_a_gpu_pod_tolerates_its_taint_where_the_cluster_adds_that(start_etcd, lab, has_plugin):
    kube = Kube(lab, start_etcd(members=1), *["--enable-admission-plugins=ExtendedResourceToleration"] * has_plugin)
    taints = {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}
    kube.add_node("sliced", {"eks.amazonaws.com/nodegroup": "g"}, spec=taints, cpu="8", **{GPU: "400"})
    kube.start_scheduler()
    kube.report_to(plane := lab.plane(), *["--no-extended-resource-toleration"] * (not has_plugin))
    assert summary_where(fleet := lab.fleet(plane), lambda each: each.node_count).capacity["gpu"] == 400_000
    assert [bool(fleet.hint(question(gpu=gpu)).hint) for gpu in (1, 0.5, None)] == [has_plugin, False, False]
    kube.add_pod(pod("p", **{GPU: "1"}))
    wait_for(lambda: kube.call("GET", "namespaces/default/pods/p")["status"].get("conditions"), "kube-scheduler", 60)
    assert ("nodeName" in kube.call("GET", "namespaces/default/pods/p")["spec"]) == has_plugin


def test_a_burst_of_intents_is_settled_by_its_pods(kube, lab):
    kube.add_node("n", cpu="32")
    kube.report_to(plane := lab.plane("--intent-ttl", "1h"))
    summary_where(fleet := lab.fleet(plane), lambda each: each.health is Health.HEALTHY)
    for number in range(30):
        assert fleet.hint(question(intent_id=str(number))).hint, number
        annotations = {"orbit/intent": str(number)} if number % 2 else {}
        manifest = pod(f"p{number}", spec={"nodeName": "n"}, cpu="1")
        kube.add_pod(manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}})
        counted(fleet, number + 1)
    assert [bool(fleet.hint(question(cpu)).hint) for cpu in (2, 3)] == [True, False]


def test_a_namespaces_team_quota_and_limit_range_hold(kube, lab, write):
    plane = lab.plane("--budgets", write("budgets.yaml", "teams: {ml: {cpu: 6}}"))
    kube.add_node("n", cpu="10", memory="10Gi")
    for name in ("a", "b"):
        kube.call("POST", "namespaces", {"metadata": {"name": name, "labels": {"orbit/team": "ml"}}})
    kube.call("POST", "namespaces/a/resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"cpu": "3"}}})
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "7"}}]}
    kube.call("POST", "namespaces/b/limitranges", {"metadata": {"name": "r"}, "spec": defaults})
    kube.report_to(plane)
    summary_where(lab.fleet(plane), lambda each: each.health is Health.HEALTHY)
    asked = [pod("p", "a", cpu="3"), pod("p", "a", cpu="4"), pod("p", "a"), pod("p", "b", cpu="6"), pod("p", "b")]
    ask = "hint", "-f", "-", "--fleet", plane.address
    assert [lab.orbit(*ask, stdin=json.dumps(each), code=None).returncode for each in asked] == [0, 3, 3, 0, 4]


def test_contexts_pools_maintenance_and_a_second_name(kube, lab, write):
    plane, arn = lab.plane(), "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
    kube.add_node("n", {"pool": "big"}, cpu="1")
    pools = write("pools.yaml", "pools: [{name: big, max_nodes: 3, allocatable: {cpu: 16}, labels: {pool: big}}]")
    kube.report_to(plane, "--advertise-context", arn, "--pools", pools)
    summary_where(fleet := lab.fleet(plane), lambda each: each.health is Health.HEALTHY)
    ask = "hint", "--cpu", 16, "--fleet", plane.address
    assert lab.orbit(*ask, "-o", "context").stdout == f"{arn}\n"
    assert lab.json(*ask, "--replicas", 2)["hint"]["nodes_must_start"]
    kube.add_pod(pod("waits", cpu="10"))
    summary_where(fleet, lambda each: each.pending)
    lab.orbit(*ask, "--replicas", 2, code=3)

    again = kube.report_to(plane, "--name", "again")
    assert "already reporting as k8s" in again.await_event("fleet plane lost; work goes on without it")["cause"]
    assert [each.amount["cpu"] for each in fleet.consumption()] == [10_000]
    kube.kubectl("annotate", "namespace", "kube-system", "orbit/maintenance=new network")
    assert summary_where(fleet, lambda each: each.health is Health.DEGRADED).health_reason == "maintenance: new network"


def test_a_role_that_cannot_read_limit_ranges_is_refused_by_name(kube, lab):
    kube.add_node("n", cpu="4")
    config = kube.reporter_config()
    without = [{"op": "remove", "path": "/rules/0/resources/0"}]
    kube.kubectl("patch", "clusterrole", "orbit-reporter", "--type=json", "-p", json.dumps(without))
    flags = "--name", "k8s", "--kubeconfig", config, "--fleet", lab.plane().address
    assert "will not list or watch limitranges" in lab.orbit("kubernetes", "report", *flags, code=1).stderr
