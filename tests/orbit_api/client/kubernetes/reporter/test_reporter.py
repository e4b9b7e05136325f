import json
import random
import re
import shlex
import signal
import subprocess
from collections import Counter

from orbit_api import Health, Question, read_files
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.lab import ROOT
from tests.harness.making import amounts, question

GPU = "nvidia.com/gpu"


def container(name="main", **requests):
    limits = {GPU: requests[GPU]} if GPU in requests else {}
    return {"name": name, "image": "none", "resources": {"requests": requests, "limits": limits}}


def pod(name, namespace="default", spec=None, **requests):
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [container(**requests)]} | (spec or {}),
    }


def summary_where(fleet, condition, patience_s=30):
    def found():
        return next(
            (
                each.summary
                for each in fleet.constellations().constellations
                if each.summary.name == "k8s" and condition(each.summary)
            ),
            None,
        )

    return wait_for(found, "a summary", patience_s)


def random_pod(rng, name):
    def sized(name):
        return container(
            name,
            cpu=f"{rng.choice([100, 450, 1000, 2500, 6000])}m",
            memory=rng.choice(["200Mi", "1.5Gi", "5G", "20Gi"]),
        )

    options = {
        "containers": [sized("a"), container("b", cpu="100m", **{GPU: str(rng.choice([1, 1, 2, 4]))})],
        "initContainers": [sized("first") | rng.choice([{}, {"restartPolicy": "Always"}]), sized("second")],
        "nodeSelector": {"zone": rng.choice("abc")},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [
                        {"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": [rng.choice("abc")]}]}
                    ]
                }
            }
        },
    }
    return pod(
        name, spec={"containers": [sized("a")]} | {key: value for key, value in options.items() if rng.random() < 0.3}
    )


def test_hints_agree_with_kube_scheduler_on_a_nearly_full_cluster(kube, lab, write):
    rng, plane = random.Random(8), lab.plane()
    held = 0
    for number in range(48):
        cpu, memory_gi, slots = rng.choice([8, 16, 32]), rng.choice([32, 64]), rng.choice([3, 110, 110])
        spec = rng.choice(
            [{}] * 6 + [{"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}] * 2 + [{"unschedulable": True}]
        )
        ready = number % 16 != 0
        spec = spec if ready else {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}
        gpus = {GPU: "4"} if number % 5 == 0 else {}
        kube.add_node(
            f"n{number}",
            {"zone": rng.choice("abc")},
            ready,
            spec,
            cpu=str(cpu),
            memory=f"{memory_gi}Gi",
            pods=str(slots),
            **gpus,
        )
        filling = {
            "cpu": f"{int(cpu * rng.uniform(600, 950))}m",
            "memory": f"{int(memory_gi * rng.uniform(500, 950))}Mi",
        }
        kube.add_pod(pod(f"filler-{number}", spec={"nodeName": f"n{number}"}, **filling))
        finished = kube.add_pod(pod(f"finished-{number}", spec={"nodeName": f"n{number}"}, **filling))
        kube.call(
            "PUT",
            f"namespaces/default/pods/finished-{number}/status",
            finished | {"status": finished["status"] | {"phase": "Succeeded"}},
        )
        held += 1
    kube.start_scheduler()
    kube.report_to(plane)
    fleet, verdicts = lab.fleet(plane), Counter()

    def settled():
        """Two reports on, the one that is read was made after all that went before."""
        wait_for(lambda: sum(each.amount["pods"] for each in fleet.consumption()) == held, "the pods to be counted")
        sequence = summary_where(fleet, lambda _: True).sequence
        summary_where(fleet, lambda each: each.sequence > sequence + 1 and "pods" not in each.pending)

    for number in range(130):
        manifest, path = random_pod(rng, f"p{number}"), f"namespaces/default/pods/p{number}"
        settled()
        answer = fleet.hint(Question.about(read_files(write("pod.json", json.dumps(manifest))).missions))
        kube.add_pod(manifest)
        wait_for(lambda path=path: kube.call("GET", path)["status"].get("conditions"), "kube-scheduler", 60)
        is_bound = "nodeName" in kube.call("GET", path)["spec"]
        assert is_bound == bool(answer.hint), (manifest, answer)
        verdicts[is_bound] += 1
        held += is_bound
        if not is_bound:
            kube.call("DELETE", path)
    print(verdicts)
    assert min(verdicts[True], verdicts[False]) >= 30


def test_teams_quotas_and_pods_that_are_not_yet_bound(kube, lab):
    plane = lab.plane()
    fleet = lab.fleet(plane)
    kube.add_node("n", cpu="10", memory="10Gi")
    for name, labels in (("a", {"orbit/team": "ml"}), ("b", {"orbit/team": "ml"}), ("shop", {})):
        kube.call("POST", "namespaces", {"metadata": {"name": name, "labels": labels}})
        kube.add_pod(pod("p", name, cpu="2", memory="400m"))
    kube.add_pod(pod("gated", spec={"schedulingGates": [{"name": "wait"}]}, cpu="3"))
    kube.add_pod(pod("too-big", cpu="5"))
    hard = {"cpu": "3", "services": "1"}
    kube.call("POST", "namespaces/shop/resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": hard}})
    kube.report_to(plane)
    summary = summary_where(fleet, lambda each: each.health is Health.HEALTHY)
    assert (summary.used["cpu"], summary.pending["cpu"]) == (6000, 8000)
    assert summary.id == kube.call("GET", "namespaces/kube-system")["metadata"]["uid"]
    assert {each.team: each.amount["cpu"] for each in fleet.consumption()} == {
        "default": 8000,
        "ml": 4000,
        "shop": 2000,
    }
    asked = [question(4), question("4001m"), question(1, team="shop"), question(2, team="shop")]
    assert [bool(fleet.hint(each).hint) for each in asked] == [True, False, True, False]


def test_it_is_degraded_while_the_api_server_is_frozen_or_down_and_catches_up(kube, lab):
    plane = lab.plane()
    fleet = lab.fleet(plane)
    kube.add_node("n", cpu="1000", pods="1000")
    kube.add_pod(pod("goes", spec={"nodeName": "n"}, cpu="50"))
    reporter = kube.report_to(plane)
    summary_where(fleet, lambda each: each.health is Health.HEALTHY)
    kube.api_server.send_signal(signal.SIGSTOP)
    assert "is stale" in summary_where(fleet, lambda each: each.health is Health.DEGRADED).health_reason

    # It sleeps through these changes, and a second restart empties the server's memory of them.
    reporter.process.send_signal(signal.SIGSTOP)
    for change in (True, False):
        kube.api_server.kill(), kube.api_server.wait()
        kube.start_api_server()
        if change:
            kube.call("DELETE", "namespaces/default/pods/goes?gracePeriodSeconds=0")
            for number in range(520):  # More than a page.
                kube.add_pod(pod(f"p{number}", spec={"nodeName": "n"}, cpu="1"))
    reporter.process.send_signal(signal.SIGCONT)
    summary_where(fleet, lambda each: each.health is Health.HEALTHY and each.used == amounts(cpu=520, pods=520), 60)


def test_one_fleet_holds_both_kinds_and_a_pipeline_uses_the_hint(kube, lab, write):
    plane = lab.plane()
    kube.add_node("big", cpu="64", memory="64Gi")
    kube.add_pod(pod("there", spec={"nodeName": "big"}, cpu="8"))
    kube.report_to(plane)
    lab.constellation("orbit-1", "--fleet", plane.address)
    fleet = lab.fleet(plane)
    wait_for(lambda: [each.health for each in fleet.constellations().constellations] == ["healthy"] * 2, "both")
    assert [fleet.hint(question(cpu)).hint.constellation for cpu in (1, 20)] == ["orbit-1", "k8s"]
    lab.orbit("submit", "--fleet", plane.address, "-f", write("a.json", json.dumps(pod("a", cpu="7"))))
    wait_for(lambda: fleet.hint(question(1)).hint.constellation == "k8s", "the hint to change")
    result = lab.orbit("submit", "--fleet", plane.address, "-f", write("b.json", json.dumps(pod("b", cpu="1"))))
    assert ("-> orbit-1" in result.stdout, "passing over k8s, which takes no work from Orbit" in result.stderr) == (
        True,
        True,
    )

    (script,) = re.findall(
        r"```bash\n(ctx=.*?)```", (ROOT / "docs/guides/kubernetes-clusters.md").read_text(), re.DOTALL
    )
    script = f'orbit() {{ {shlex.join(ORBIT)} "$@"; }}\n{script.replace("prod-eu", "k8s")}'

    def pipeline(name, cpu):
        write("job.yaml", json.dumps(pod(name, cpu=cpu)))
        variables = {
            "BUILD_ID": name,
            "ORBIT_FLEET": plane.address,
            "KUBECONFIG": str(kube.admin_config),
            "HOME": str(lab.directory),
        }
        code = subprocess.run(["bash", "-c", script], cwd=lab.directory, env=lab.environment | variables).returncode
        return code, name in [each["metadata"]["name"] for each in kube.call("GET", "pods")["items"]]

    assert [pipeline("fits", "20"), pipeline("too-big", "100")] == [(0, True), (3, False)]
    plane.kill()
    assert pipeline("no-plane", "100") == (0, True)


def test_it_says_what_is_wrong_with_its_access(kube, lab, write):
    kube.kubectl("create", "serviceaccount", "nobody")
    powerless = kube.kubeconfig("nobody", kube.kubectl("create", "token", "nobody").stdout.strip())
    for config, message in (
        (powerless, "it needs the role in deploy"),
        (write("c", "a: [secret"), "c: is not valid YAML"),
        (write("d", "{}"), "d: cannot be used"),
    ):
        result = lab.orbit(
            "kubernetes", "report", "--name", "k", "--kubeconfig", config, "--fleet", lab.plane().address, code=1
        )
        assert message in result.stderr
