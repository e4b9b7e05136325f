"""Files and commands go to Kubernetes clusters, once, through the user's own contexts."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.fakes import LyingPlane, serving
from tests.harness.lab import ROOT

APP = """
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME-settings}
data: {mode: "0755", flag: "yes", day: 2026-01-31}
---
apiVersion: v1
kind: Service
metadata: {name: NAME}
spec: {selector: {app: NAME}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: 2
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      enableServiceLinks: no
      containers: [{name: web, image: "web:1", resources: {requests: {cpu: 0.1}}}]
      volumes: [{name: v, configMap: {name: NAME-settings, defaultMode: 0644}}]
"""
CUSTOM = """
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pytorchjobs.kubeflow.org}
spec:
  group: kubeflow.org
  names: {kind: PyTorchJob, plural: pytorchjobs}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: train, namespace: vision}
spec:
  pytorchReplicaSpecs:
    Worker: {replicas: 2, template: {spec: {containers: [{name: t, image: t, resources: {requests: {cpu: 1}}}]}}}
"""
FPGA_USER = """
metadata: {name: fpga-user, namespace: default}
spec: {nodeName: fpga, containers: [{name: c, image: c, resources: {limits: {example.com/fpga: 2}}}]}
"""
ON_KUBERNETES = ("--selector", "site in (east,west)")


def app(name, image="web:1"):
    return APP.replace("NAME", name).replace("web:1", image)


def names_in(kube, name):
    listed = kube.kubectl("get", "deployments,services,configmaps", "-o", "name").stdout.split()
    return sorted(each for each in listed if each.partition("/")[2].startswith(name))


def test_three_fresh_runners_leave_one_copy_of_a_whole_file(mixed):
    def submit(image):
        return mixed.fresh("submit", "-f", "-", *ON_KUBERNETES, "-o", "json", stdin=app("shop", image))

    first, *later = runs = [submit(image) for image in ("web:1", "web:1", "web:2")]
    results = [json.loads(each.stdout)[0] for each in runs]
    assert [each["result"] for each in results] == ["created", "unchanged", "changed"]
    assert (first.stderr, later[0].stderr, results[0]["hinted"]) == ("", "", True)
    home, other = sorted((mixed.east, mixed.west), key=lambda kube: kube.name != results[0]["constellation"])
    assert names_in(home, "shop") == ["configmap/shop-settings", "deployment.apps/shop", "service/shop"]
    assert names_in(other, "shop") == []
    pod = json.loads(home.kubectl("get", "deployment/shop", "-o", "json").stdout)["spec"]["template"]["spec"]
    assert (pod["enableServiceLinks"], pod["volumes"][0]["configMap"]["defaultMode"]) == (False, 0o644)
    assert home.call("GET", "namespaces/default/configmaps/shop-settings")["data"]["day"] == "2026-01-31"
    assert mixed.lab.json("describe", "shop")["modules"][0]["replicas"] == 2
    assert "works only in a Constellation" in mixed.lab.orbit("exec", "shop", "--", "true", code=125).stderr
    mixed.fresh("delete", "mission", "shop")
    assert names_in(home, "shop") == ["configmap/shop-settings", "service/shop"]
    mixed.fresh("delete", "-f", "-", stdin=app("shop"))
    assert names_in(home, "shop") == []


def test_deleting_a_file_of_two_workloads_deletes_its_set_once(mixed):
    both = f"{app('undo-a')}---{app('undo-b')}"
    mixed.fresh("submit", "-f", "-", "--selector", "site=east", stdin=both)
    assert len(names_in(mixed.east, "undo")) == 6
    assert mixed.fresh("delete", "-f", "-", stdin=both).stderr == ""
    assert names_in(mixed.east, "undo") == []


def test_work_queues_where_it_could_ever_run_and_a_guess_is_told(mixed):
    def submit(name, *flags):
        big = app(name).replace("cpu: 0.1", "example.com/fpga: 1").replace("requests:", "limits:")
        return mixed.fresh("submit", "-f", "-", *flags, stdin=big)

    mixed.west.add_node("fpga", cpu="1", memory="1Gi", **{"example.com/fpga": "2"})
    try:
        mixed.west.add_pod(yaml.safe_load(FPGA_USER))
        wait_for(lambda: mixed.summary("west").used.get("example.com/fpga") == 2, "the node to be reported full")
        queued = submit("queued", *ON_KUBERNETES, "--kube-context", "east,west", "--fleet", mixed.plane.address)
        assert ("-> west (created, and queued" in queued.stdout, "warning" in queued.stderr) == (True, False)
        guessed = submit("guessed", "--kube-context", "east,west")
        assert "not known whether east (Kubernetes) has nodes that could ever hold it" in guessed.stderr
    finally:
        for name in ("queued", "guessed"):
            mixed.lab.orbit("delete", "mission", name)
        mixed.west.kubectl("delete", "pod/fpga-user", "node/fpga", "--force")


def test_runners_at_the_same_moment_get_the_same_hint(mixed):
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda _: mixed.fresh("submit", "-f", "-", *ON_KUBERNETES, stdin=app("race")), range(3))
        assert len({each.stdout.split()[3] for each in runs}) == 1
    assert len(names_in(mixed.east, "race") + names_in(mixed.west, "race")) == 3


def test_a_file_that_cannot_be_sent_says_what_to_do_instead(mixed):
    service = "{apiVersion: v1, kind: Service, metadata: {name: alone}}"
    assert "or kubectl for Kubernetes" in mixed.fresh("submit", "-f", "-", stdin=service, code=1).stderr
    unrendered = f"{app('raw')}---\n{{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}}"
    assert "must be rendered first" in mixed.fresh("submit", "-f", "-", stdin=unrendered, code=1).stderr


def test_a_file_that_the_server_refuses_changes_nothing(mixed):
    said = mixed.fresh(
        "submit", "-f", "-", "--kube-context", "west", stdin=app("bad").replace("port: 80,", "port: 0,"), code=1
    )
    assert "Service bad" in said.stderr
    assert names_in(mixed.west, "bad") == []


def test_unknown_kinds_go_with_their_namespace_and_definition_and_those_outlast_a_delete(mixed):
    assert (
        "only Kubernetes runs"
        in mixed.fresh("submit", "-f", "-", "--selector", "site=lab", stdin=CUSTOM, code=1).stderr
    )
    assert "vision/train -> west" in mixed.fresh("submit", "-f", "-", "--selector", "site=west", stdin=CUSTOM).stdout
    (listed,) = mixed.lab.json("get", "missions", "--team", "vision")
    assert (listed["constellation"], listed["state"], listed["requests"]) == ("west", "Pending", {"cpu": "2"})
    done = {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}
    mixed.west.kubectl("patch", "-n", "vision", "pytorchjob/train", "--type=merge", "-p", json.dumps(done))
    mixed.lab.orbit("wait", "train", "--team", "vision", "--timeout", "20s")
    assert "vision/train deleted from west" in mixed.fresh("delete", "-f", "-", stdin=CUSTOM).stdout
    assert not mixed.west.kubectl("get", "-n", "vision", "pytorchjobs", "-o", "name").stdout


def test_what_two_files_share_stays_until_both_are_deleted_and_others_work_is_not_deleted(mixed):
    west = ("--kube-context", "west")
    a, b = (app(name).replace(f"{name}-settings", "pair-settings") for name in ("pair-a", "pair-b"))
    for file in (a, b):
        mixed.fresh("submit", "-f", "-", *west, stdin=file)
    assert "also came with Deployment default/pair-b" in mixed.lab.orbit("delete", "-f", "-", *west, stdin=a).stderr
    assert names_in(mixed.west, "pair") == ["configmap/pair-settings", "deployment.apps/pair-b", "service/pair-b"]
    mixed.lab.orbit("delete", "-f", "-", *west, stdin=b)
    assert names_in(mixed.west, "pair") == []
    mixed.west.kubectl("create", "deployment", "theirs", "--image", "x")
    assert "Orbit did not submit" in mixed.lab.orbit("delete", "mission", "theirs", code=1).stderr
    own_form = "kind: Mission\nname: theirs\nmodules: [{payloads: [{image: y}]}]"
    assert "belongs to kubectl" in mixed.fresh("submit", "-f", "-", *west, stdin=own_form, code=1).stderr


def test_a_pipeline_with_its_own_list_has_one_copy_with_the_plane_dead_or_wrong(mixed):
    own = ("--kube-context", "east,west", "--strict")
    mixed.fresh("submit", "-f", "-", "--selector", "site=west", stdin=app("piped"))
    lab = {"constellation": "lab", "address": mixed.rig.server.address}
    with serving(LyingPlane(listed=[tuple(lab.values())], hint=lab)) as wrong:
        assert (
            "-> west (unchanged)" in mixed.fresh("submit", "-f", "-", "--fleet", wrong, *own, stdin=app("piped")).stdout
        )
    assert (
        "-> west (changed)"
        in mixed.fresh("submit", "-f", "-", "--fleet", wrong, *own, stdin=app("piped", "web:2")).stdout
    )
    mislabelled = mixed.fresh("submit", "-f", "-", "--selector", "site=east", *own, stdin=app("piped"), code=1)
    assert "has Mission default/piped, but the plane says" in mislabelled.stderr
    assert names_in(mixed.east, "piped") == list(mixed.rig.capsules("piped")) == []

    mixed.fresh("submit", "-f", "-", "--kube-context", "east", stdin=app("piped"))
    result = mixed.lab.orbit("get", "missions", "piped", "-o", "json")
    assert [each["duplicate_in"] for each in json.loads(result.stdout)] == [["west"], ["east"]]
    assert "ALSO-IN" in mixed.lab.orbit("get", "missions", "piped").stdout
    assert "delete all but one" in mixed.fresh("submit", "-f", "-", "--strict", stdin=app("piped"), code=1).stderr


def test_a_cluster_with_no_context_or_a_context_that_leads_elsewhere_is_passed_over_by_name(mixed, write):
    only_east = ("--kubeconfig", mixed.east.admin_config)
    said = mixed.fresh("submit", "-f", "-", "--selector", "site=west", *only_east, stdin=app("lost"), code=1).stderr
    assert "passing over west (Kubernetes), which is out of reach: you have no context for it" in said
    said = mixed.fresh("submit", "-f", "-", *ON_KUBERNETES, *only_east, "--strict", stdin=app("lost"), code=1).stderr
    assert "west (Kubernetes) may have it already" in said

    config = json.loads(mixed.east.admin_config.read_text())
    config["contexts"][0]["name"] = "west"
    misnamed = ("--kubeconfig", write("misnamed", json.dumps(config)))
    said = mixed.fresh("submit", "-f", "-", "--selector", "site=west", *misnamed, stdin=app("lost"), code=1).stderr
    assert "your context west leads to another cluster" in said
    assert names_in(mixed.east, "lost") == []


def test_a_user_of_one_namespace_needs_only_the_shipped_role_besides(mixed):
    west = mixed.west
    west.kubectl("create", "namespace", "ml")
    west.kubectl("create", "serviceaccount", "ci", "-n", "ml")
    rights = ("--verb=get,list,create,patch,delete", "--resource=deployments,services,configmaps,pods")
    west.kubectl("create", "role", "deploy", "-n", "ml", *rights)
    west.kubectl("create", "rolebinding", "ci", "-n", "ml", "--role=deploy", "--serviceaccount=ml:ci")
    config = west.kubeconfig("ci", west.kubectl("create", "token", "ci", "-n", "ml").stdout.strip())
    flags = ("--kubeconfig", config, "--kube-context", "west", "--team", "ml")
    assert "its id cannot be checked" in mixed.fresh("submit", "-f", "-", *flags, stdin=app("own"), code=1).stderr
    west.kubectl("apply", "-f", ROOT / "deploy/kubernetes/submitter")
    mixed.fresh("submit", "-f", "-", *flags, stdin=app("own"))
    assert [each["name"] for each in mixed.lab.json("get", "missions", *flags)] == ["own"]
    mixed.lab.orbit("delete", "mission", "own", *flags)


def test_run_becomes_a_job_whose_output_and_code_come_back_and_ctrl_c_stops_it(mixed):
    run = ("run", "--selector", "site=east", "--cpu", "100m", "--image", "busybox")
    result = mixed.lab.orbit(*run, "--name", "once", "--", "sh", "-c", "echo hi; exit 3", code=3)
    assert (result.stdout, mixed.lab.orbit("logs", "once").stdout) == ("hi\n", "hi\n")
    assert mixed.east.kubectl("get", "job/once", "-o", "jsonpath={.spec.ttlSecondsAfterFinished}").stdout == "604800"
    assert "already in east" in mixed.lab.orbit(*run, "--name", "once", "--", "true", code=125).stderr

    words = [*ORBIT, *run, "--name", "long", "--", "sh", "-c", "echo up; sleep 600"]
    running = mixed.lab.adopt(subprocess.Popen(words, env=mixed.lab.environment, stdout=subprocess.PIPE, text=True))
    assert running.stdout.readline() == "up\n"
    running.send_signal(signal.SIGINT)
    assert running.wait(30) == 130
    wait_for(lambda: "long" not in mixed.east.kubectl("get", "pods", "-o", "name").stdout, "its pod to go")
    assert mixed.lab.orbit(*run, "--name", "long", "--", "echo", "again").stdout == "again\n"


def test_run_asks_for_one_cpu_unless_the_namespace_has_a_default(mixed, write):
    ranged = "{apiVersion: v1, kind: LimitRange, metadata: {name: small, namespace: ranged}, "
    mixed.east.kubectl("create", "namespace", "ranged")
    mixed.east.kubectl(
        "apply", "-f", write("range.yaml", ranged + "spec: {limits: [{type: Container, max: {cpu: 500m}}]}}")
    )

    def asked_in(team):
        mixed.lab.orbit("run", "-d", "--selector", "site=east", "--image", "x", "--team", team, "--name", "cpu", "true")
        path = "jsonpath={.spec.template.spec.containers[0].resources.requests.cpu}"
        return mixed.east.kubectl("get", "job", "cpu", "-n", team, "-o", path).stdout

    assert (asked_in("default"), asked_in("ranged")) == ("1", "")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ((), "no image"),
        (("--image", "x", "--gpu", "0.5", "-i"), "stdin, a share of a GPU"),
        (("--image", "x", "--now"), "at once"),
    ],
)
def test_what_kubernetes_cannot_do_is_refused_by_name(mixed, flags, named):
    assert named in mixed.lab.orbit("run", "--kube-context", "west", *flags, "--", "true", code=125).stderr


def test_orbits_own_service_and_schedule_are_valid_there(mixed):
    payload = {"image": "web", "requests": {"gpu": 1}, "readiness": {"port": 80, "path": "/"}}
    payload |= {"env_from": [{"secret": "token"}], "mounts": [{"secret": "token", "key": "k", "path": "/etc/k"}]}
    module = {"payloads": [payload], "gpu_models": ["T4"], "tolerations": [{"key": "spot", "operator": "Exists"}]}
    specs = [
        {"kind": "Secret", "name": "token", "data": {"k": "v"}},
        {"kind": "Mission", "name": "native", "modules": [module]},
        {
            "kind": "Mission",
            "name": "nightly",
            "schedule": {"cron": "0 2 * * *", "keep_succeeded": 20, "keep_failed": 0},
            "modules": [module | {"restart": "Never"}],
        },
    ]
    mixed.fresh("submit", "-f", "-", "--kube-context", "west", stdin=yaml.safe_dump_all(specs))
    mixed.west.kubectl("get", "deployment/native", "cronjob/nightly", "secret/token")
    kept = "jsonpath={.spec.successfulJobsHistoryLimit} {.spec.failedJobsHistoryLimit}"
    assert mixed.west.kubectl("get", "cronjob/nightly", "-o", kept).stdout == "20 0"
    assert mixed.lab.json("get", "missions", "nightly")[0]["state"] == "Scheduled"
