"""Manifests as a hint reads them."""

import json

import pytest

from orbit_api import InvalidInput, read_files
from orbit_api.client.files.reader import read_sizes


def template(cpu, **spec):
    containers = [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]
    return {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": containers} | spec}


def manifest(version, kind, name="x", namespace="ml", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


@pytest.fixture
def read(write):
    return lambda *objects, how=read_sizes: how(write("m.yaml", "\n---\n".join(map(json.dumps, objects))))


JOB = {"parallelism": 4, "completions": 3, "template": template(2, restartPolicy="Never")}
RAY = {
    "headGroupSpec": {"template": template(1)},
    "workerGroupSpecs": [{"replicas": 1, "minReplicas": 2, "numOfHosts": 2, "template": template(3)}],
}
ROLES = {"Master": {"template": template(1)}, "Worker": {"replicas": 3, "template": template(4)}}


@pytest.mark.parametrize(
    ("work", "pods"),
    [
        (manifest("batch/v1", "CronJob", jobTemplate={"spec": JOB}), [(3, 2)]),
        (manifest("batch/v1", "Job", suspend=True, **JOB), [(3, 2)]),
        (manifest("v1", "ReplicationController", replicas=2, template=template(1)), [(2, 1)]),
        (manifest("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=ROLES), [(1, 1), (3, 4)]),
        (manifest("kubeflow.org/v2beta1", "MPIJob", mpiReplicaSpecs=ROLES), [(1, 1), (3, 4)]),
        (
            manifest(
                "trainer.kubeflow.org/v1alpha1",
                "TrainJob",
                trainer={"numNodes": 2, "resourcesPerNode": {"limits": {"cpu": 5}}},
            ),
            [(2, 5)],
        ),
        (
            manifest("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[{"replicas": 2, "template": {"spec": JOB}}]),
            [(6, 2)],
        ),
        (manifest("batch.volcano.sh/v1alpha1", "Job", tasks=[{"replicas": 2, "template": template(1)}]), [(2, 1)]),
        (manifest("ray.io/v1", "RayJob", rayClusterSpec=RAY), [(1, 1), (4, 3)]),
        (manifest("argoproj.io/v1alpha1", "Rollout", replicas=5, template=template(1)), [(5, 1)]),
        (
            manifest(
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                replicas=2,
                leaderWorkerTemplate={"size": 3, "workerTemplate": template(1)},
            ),
            [(6, 1)],
        ),
    ],
)
def test_the_pods_of_each_known_kind_are_counted(read, work, pods):
    (mission,) = read(work).missions
    assert [(each.replicas, each.envelope.requests["cpu"] // 1000) for each in mission.modules] == pods
    assert mission.team == "ml"


def test_what_orbit_could_not_run_is_no_error_and_what_is_skipped_is_named(read):
    bundle = read(
        manifest("apps/v1", "Deployment", template=template(1)),
        manifest("batch/v1", "CronJob", jobTemplate={"spec": JOB}),
        manifest(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            scaleTargetRef={"name": "x"},
            minReplicas=4,
            metrics=[{"type": "External"}],
        ),
        manifest("v1", "ResourceQuota", hard={"services": 1}, scopes=["BestEffort"]),
        manifest("serving.knative.dev/v1", "Service", "fn", template=template(1)),
    )
    assert [each.name for each in bundle.missions] == ["x", "x.cronjob"]
    assert [getattr(each, "min_replicas", 0) for each in bundle.specs] == [4, 0, 0]
    assert "Service fn: the pods of this Service are not counted" in bundle.notes[0]
    assert bundle.notes[1] == "skipped 2 objects: 1 ResourceQuota, 1 Service"


def test_an_autoscaler_is_for_the_workload_of_its_kind(read):
    target = {"kind": "Deployment", "name": "x"}
    scaler, *_ = read(
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", scaleTargetRef=target, minReplicas=4),
        manifest("batch/v1", "CronJob", jobTemplate={"spec": JOB}),
        manifest("apps/v1", "Deployment", template=template(1)),
    ).specs
    assert scaler.mission == "x.deployment"


def test_roles_spread_from_each_other_if_they_are_alike_and_else_there_is_a_warning(read):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "x"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    for cpu, replicas, notes in ((1, [2], 0), (2, [1, 1], 1)):
        roles = {
            "Master": {"template": template(1, affinity=apart)},
            "Worker": {"template": template(cpu, affinity=apart)},
        }
        bundle = read(manifest("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles))
        assert ([each.replicas for each in bundle.missions[0].modules], len(bundle.notes)) == (replicas, notes)


def test_a_train_job_is_placed_as_its_overrides_for_the_trainer_say(read):
    overrides = [{"targetJobs": [{"name": job}], "spec": {"nodeSelector": {"for": job}}} for job in ("node", "setup")]
    trainer = {"resourcesPerNode": {"limits": {"cpu": 5}}}
    work = manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", trainer=trainer, podTemplateOverrides=overrides)
    assert read(work).missions[0].modules[0].node_selector == {"for": "node"}


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"Worker": {"replicas": "two"}}, "spec.tfReplicaSpecs.Worker.replicas: must be a whole number"),
        ({"Worker": {"template": template("lots")}}, r"spec.tfReplicaSpecs.Worker.template.spec.containers\[0\]"),
        ({"Worker": {}}, "spec.tfReplicaSpecs.Worker.template: is required"),
        ([1], "spec.tfReplicaSpecs: must be a mapping"),
    ],
)
def test_a_mistake_in_one_is_named_by_its_place(read, roles, message):
    with pytest.raises(InvalidInput, match=message):
        read(manifest("kubeflow.org/v1", "TFJob", tfReplicaSpecs=roles))


def test_empty_values_take_kubernetes_defaults(read):
    pod = template(1, tolerations=[{"key": "a", "operator": "", "effect": ""}], restartPolicy="", preemptionPolicy="")
    (mission,) = read(manifest("apps/v1", "Deployment", namespace="", template=pod), how=read_files).missions
    (toleration,) = mission.modules[0].tolerations
    assert (mission.team, toleration.operator, toleration.effect) == ("default", "Equal", None)


@pytest.mark.parametrize(
    ("scope", "spreads", "is_warned"),
    [
        ({}, True, False),
        ({"namespaces": ["ml"]}, True, False),
        ({"namespaces": ["other"]}, False, True),
        ({"namespaces": ["other", "ml"]}, True, True),
        ({"namespaceSelector": {}}, True, True),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}, False, True),
        ({"mismatchLabelKeys": ["app"]}, False, True),
    ],
)
def test_anti_affinity_is_from_itself_only_in_its_own_namespace(read, scope, spreads, is_warned):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "x"}}} | scope
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    bundle = read(manifest("apps/v1", "Deployment", template=template(1, affinity=affinity)), how=read_files)
    assert (bool(bundle.missions[0].modules[0].spread), bool(bundle.notes)) == (spreads, is_warned)
