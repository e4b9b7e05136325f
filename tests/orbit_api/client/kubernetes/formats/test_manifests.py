import json

import pytest

from orbit_api import InvalidInput, Port, Probe, Resources, Restart, Spread, read_files
from tests.harness.making import amounts

CONTAINER = {"name": "app", "resources": {"requests": {"cpu": "1"}}}
OWN = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}


def pod(name="web", metadata=None, status=None, **spec):
    metadata = {"name": name, **(metadata or {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [CONTAINER], **spec},
        "status": status,
    }


def workload(kind="Deployment", own=None, metadata=None, **spec):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod(**spec)["spec"]}
    metadata = {"name": "web", "namespace": "shop", **(metadata or {})}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"template": template, **(own or {})}}


@pytest.fixture
def read(write):
    return lambda *objects: read_files(write("in.json", "\n".join(map(json.dumps, objects))))


def test_all_of_the_public_manifests_load(data):
    bundle = read_files(data / "manifests")
    assert (len(bundle.nodes), len(bundle.missions)) == (3, 18)
    *warnings, skipped = bundle.notes
    assert skipped == "skipped 24 objects: 13 Service, 11 ServiceAccount"
    assert all("may run otherwise" in each for each in warnings)
    shop = read_files(data / "manifests" / "microservices-demo").missions
    assert Resources.total(each.modules[0].envelope.requests for each in shop) == amounts(cpu="1570m", memory="1368Mi")
    assert bundle.nodes[0].allocatable["memory"] == 16287804 * 1024


@pytest.mark.parametrize(
    ("kind", "own", "replicas"),
    [
        ("Deployment", {}, 1),
        ("Deployment", {"replicas": 0}, 0),
        ("ReplicaSet", {"replicas": 2}, 2),
        ("StatefulSet", {"replicas": 3}, 3),
        ("Job", {"parallelism": 4, "completions": 100}, 4),
        ("Job", {"parallelism": 4, "completions": 2}, 2),
        ("Job", {"suspend": True}, 0),
    ],
)
def test_a_workload_is_a_mission_of_its_name_in_its_namespace(read, kind, own, replicas):
    (mission,) = read(workload(kind, own)).missions
    assert (mission.team, mission.name, mission.modules[0].replicas) == ("shop", "web", replicas)
    assert (mission.modules[0].restart is Restart.NEVER) == (kind == "Job")


def test_a_daemon_set_is_per_node(read):
    assert read(workload("DaemonSet")).missions[0].modules[0].per_node


def test_lists_are_read_as_kubectl_and_the_api_server_write_them(read):
    bare = {key: value for key, value in pod("b").items() if key not in ("kind", "apiVersion")}
    lists = (
        {"apiVersion": "v1", "kind": "List", "items": [pod("a")]},
        {"apiVersion": "v1", "kind": "PodList", "items": [bare]},
    )
    assert [mission.name for mission in read(*lists).missions] == ["a", "b"]


def test_what_holds_nothing_or_is_counted_already_is_skipped(read):
    owned = workload(
        "ReplicaSet", metadata={"name": "web-1", "ownerReferences": [{"kind": "Deployment", "name": "web"}]}
    )
    volcano = workload("Job") | {"apiVersion": "batch.volcano.sh/v1alpha1"}
    bundle = read(workload(), owned, volcano, pod("done", status={"phase": "Succeeded"}))
    assert [mission.name for mission in bundle.missions] == ["web"]
    assert bundle.notes == [
        "skipped 3 objects: 1 Job.batch.volcano.sh, 1 ReplicaSet whose owner is read, 1 finished Pod"
    ]


def test_sidecars_overhead_and_gpus_count(read):
    sidecar = {"name": "proxy", "restartPolicy": "Always", "resources": {"limits": {"cpu": 1, "nvidia.com/gpu": 1}}}
    (mission,) = read(pod(initContainers=[sidecar], overhead={"cpu": "250m"})).missions
    assert mission.modules[0].envelope.requests == amounts(cpu="2250m", gpu=1)


def test_spreading_over_its_own_replicas_is_honoured_without_a_warning(read):
    anti = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [OWN | {"topologyKey": "rack"}]}}
    bundle = read(workload(topologySpreadConstraints=[OWN | {"maxSkew": 2}], affinity=anti))
    assert bundle.missions[0].modules[0].spread == (Spread(key="zone", max_skew=2), Spread(key="rack", at_most=1))
    assert bundle.notes == []


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [OWN]}}}, "podAffinity"),
        (
            {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}}},
            "nodeAffinity.preferred",
        ),
        ({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone"}]}, "topologySpreadConstraints"),
        ({"containers": [CONTAINER | {"ports": [{"hostPort": 80}]}]}, "hostPort"),
        ({"volumes": [{"persistentVolumeClaim": {}}]}, "persistentVolumeClaim"),
        ({"schedulerName": "volcano"}, "schedulerName"),
        ({"volumes": [{"emptyDir": {}}], "hostPID": True}, "hostPID, volumes.emptyDir are not"),
        ({"readinessGates": [{"conditionType": "x"}]}, "readinessGates"),
        ({"own": {"paused": True}}, "paused"),
        ({"own": {"strategy": {"type": "recreate"}}}, "strategy.type recreate"),
        ({"own": {"strategy": {"rollingUpdate": {"maxUnavaliable": 0}}}}, "rollingUpdate.maxUnavaliable"),
        ({"own": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}, "rollingUpdate.partition"),
        *(
            ({"containers": [CONTAINER | fields]}, name)
            for fields, name in (
                ({"lifecycle": {"postStart": {"exec": {"command": ["x"]}}}}, "lifecycle.postStart"),
                ({"lifecycle": {"preStop": {"exec": {"command": ["quit"]}}}}, "lifecycle.preStop"),
                ({"securityContext": {"privileged": True}}, "securityContext.privileged"),
                ({"livenessProbe": {"grpc": {"port": 1}}}, "livenessProbe.grpc"),
                (
                    {"readinessProbe": {"tcpSocket": {"port": 1}, "successThreshold": 2}},
                    "readinessProbe.successThreshold",
                ),
                ({"startupProbe": {"httpGet": {"port": 1, "httpHeaders": [{}]}}}, "startupProbe.httpGet.httpHeaders"),
                ({"imagePullPolicy": "Never"}, "imagePullPolicy"),
            )
        ),
        ({"nodeSelecter": {"a": "b"}}, "nodeSelecter"),
        ({"containers": [{"name": "app", "resource": {}}]}, "resource is not a field"),
    ],
)
def test_a_field_that_is_not_honoured_gets_a_warning_that_names_it(read, spec, field):
    (warning,) = read(workload(**spec)).notes
    assert warning.startswith("warning: ")
    assert f"Deployment web: {field}" in warning


def test_a_node_keeps_its_state_and_gains_the_default_labels(read):
    status = {
        "capacity": {"cpu": "8", "nvidia.com/gpu": "2"},
        "allocatable": {"cpu": "7500m"},
        "conditions": [{"type": "Ready", "status": "Unknown"}],
    }
    spec = {
        "unschedulable": True,
        "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": "x"}],
    }
    metadata = {"name": "n", "labels": {"nvidia.com/gpu.product": "T4"}}
    (node,) = read({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}).nodes
    assert node.allocatable == amounts(cpu="7500m", gpu=2, pods=110)
    assert (node.ready, node.cordoned, node.taints, node.gpu_model) == (False, True, (), "T4")
    assert node.all_labels.items() >= {"kubernetes.io/os": "linux", "kubernetes.io/hostname": "n"}.items()


def resource_quota(**spec):
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": spec}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            pod(containers=[{"name": "a", "resources": {"limits": {"memory": "400m"}}}]),
            "spec.containers[0].resources.limits.memory: 400m is thousandths of a byte; did you mean 400Mi?",
        ),
        (pod(containers=[{"name": "a", "resources": {"request": {}}}]), "resources.request: is not a known key"),
        (
            workload(containers=[{"name": "a", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}]),
            "spec.template.spec.containers[0].resources.requests.cpu: the request, 2, is above",
        ),
        (workload(own={"replicas": -1}), "spec.replicas: must be from 0"),
        (pod(containers=[]), "spec.containers: must not be empty"),
        (pod(name=""), "metadata.name: must not be empty"),
        (pod() | {"kind": "pod"}, "did you mean Pod?"),
        (resource_quota(hard={"services": "1"}), "spec.hard: Orbit does not enforce a quota on 'services'"),
        (resource_quota(hard={"pods": "1"}, scopes=["BestEffort"]), "spec.scopes: Orbit does not enforce scoped"),
        (pod() | {"kind": "Service"}, "holds nothing that Orbit can use (skipped 1 object: 1 Service)"),
    ],
)
def test_a_bad_object_is_refused_with_its_place_and_cause(read, document, message):
    with pytest.raises(InvalidInput) as error:
        read(document)
    assert message in str(error.value)


def test_what_kubernetes_fills_in_gets_no_warning(read):
    probe = {"httpGet": {"port": 80, "scheme": "HTTP"}, "successThreshold": 1}
    container = CONTAINER | {"imagePullPolicy": "Always", "terminationMessagePolicy": "File", "readinessProbe": probe}
    own = {"revisionHistoryLimit": 10, "paused": False, "selector": {"matchLabels": {"app": "web"}}}
    assert read(workload(own=own, containers=[container], dnsPolicy="ClusterFirst", securityContext={})).notes == []


def test_ports_probes_and_rollout_settings_are_read(read):
    container = CONTAINER | {
        "ports": [
            {"name": "dns", "containerPort": 53, "hostPort": 53},
            {"name": "dns-udp", "containerPort": 53, "hostPort": 53, "protocol": "UDP"},
            {"containerPort": 8080},
        ],
        "livenessProbe": {"tcpSocket": {"port": "dns"}},
        "startupProbe": {"exec": {"command": ["true"]}, "failureThreshold": 30},
        "lifecycle": {"preStop": {"exec": {"command": ["/bin/sh", "-c", "sleep 15"]}}},
    }
    bundle = read(workload(own={"minReadySeconds": 60, "progressDeadlineSeconds": 90}, containers=[container]))
    (module,), (payload,) = bundle.missions[0].modules, bundle.missions[0].modules[0].payloads
    assert (payload.ports, payload.container_ports) == (
        (Port(name="dns", number=53),),
        (Port(name="8080", number=8080),),
    )
    assert (payload.liveness, payload.startup.failures) == (Probe(port=53, period_s=10), 30)
    assert (module.available_after_s, module.rollout.progress_deadline_s, module.stops_after_s) == (60, 90, 15)
    assert bundle.notes == []


@pytest.mark.parametrize(
    ("selector", "covers"),
    [
        ({"matchLabels": {"app": "web"}}, True),
        ({"matchLabels": {"app": "db"}}, False),
        ({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]}, True),
        ({}, True),
    ],
)
def test_a_disruption_budget_selects_by_the_labels_of_pods(read, selector, covers):
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b", "namespace": "shop"}}
    budget, mission = read(workload(), head | {"spec": {"selector": selector, "minAvailable": "50%"}}).specs
    assert (budget.covers("web", mission.modules[0]), budget.least_ready(7), budget.team) == (covers, 4, "shop")
    with pytest.raises(InvalidInput, match="matchLabel"):
        read(head | {"spec": {"selector": {"matchLabel": {"app": "web"}}, "minAvailable": 1}})
    assert "protects nothing" in read(workload(), head | {"spec": {"minAvailable": 1}}).notes[0]


@pytest.mark.parametrize(("kind", "field"), [("Secret", "data"), ("ConfigMap", "binaryData")])
def test_values_that_cannot_be_read_refuse_the_whole_file(write, kind, field):
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: x}]}}"
    values = f"{{apiVersion: v1, kind: {kind}, metadata: {{name: s}}, {field}: {{token: <fill in>}}}}"
    with pytest.raises(InvalidInput, match=f"app.yaml.*{field}.token: is not base64"):
        read_files(write("app.yaml", f"{pod}\n---\n{values}"))
