"""What Orbit says of a Job, and of a cluster's demand, is what the cluster's own controllers say."""

import json

from orbit_api.client.kubernetes.adapter.status import admitted_of, capsules_of
from orbit_api.model.status import status_of
from orbit_cli.demo.processes import wait_for
from tests.harness.manifests import an_object, kube_job

QUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "main"}}
SLEEP = {"command": ["sleep", "600"]}


def admit(team, name):
    """What Kueue does: it writes where the pods are to run, and resumes the Job."""
    placed = {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}}
    team.patch(f"job/{name}", {"spec": {"suspend": False} | placed}, "--field-manager=kueue", at="east")


def pods(team):
    return [each["metadata"]["uid"] for each in team.get("pods", "east")["items"]]


def test_a_job_that_kueue_has_admitted_goes_on_when_it_is_submitted_again_and_a_cancel_is_for_good(team):
    job = kube_job("queued", QUEUED, {"suspend": True}, **SLEEP)
    team.submit([job], at="east")
    admit(team, "queued")
    wait_for(lambda: team.status("queued")["state"] == "Running", "it to run")
    before = pods(team)
    assert "(unchanged)" in team.submit([job], at="east").stdout
    job["metadata"]["labels"] = QUEUED["labels"] | {"more": "1"}
    assert "(changed)" in team.submit([job], at="east").stdout
    assert (team.get("job/queued", "east")["spec"]["suspend"], pods(team)) == (False, before)
    team.orbit("cancel", "queued")
    team.orbit("wait", "queued", "--timeout", "30s", code=1)
    team.kubectl("wait", "job/queued", "--for=condition=Failed", at="east")
    assert (team.status("queued")["state"], pods(team)) == ("Cancelled", [])


def test_a_job_that_is_cancelled_while_it_waits_makes_no_pod_when_it_is_admitted(team):
    team.submit([job := kube_job("waiting", QUEUED, {"suspend": True}, **SLEEP)], at="east")
    team.orbit("cancel", "waiting")
    team.submit([job], at="east")
    admit(team, "waiting")
    team.kubectl("wait", "job/waiting", "--for=condition=Failed", at="east")
    assert "SuccessfulCreate" not in team.kubectl("get", "events", at="east")


def test_suspended_jobs_are_waiting_demand_for_the_summary_the_queue_and_the_budget(team, mixed, write):
    plane = mixed.lab.plane("--budgets", write("budgets.yaml", f"teams: {{{team.name}: {{cpu: 10}}}}"))
    to_plane = ("--fleet", plane.address, "--report-every", "100ms", "--accept-work")
    reporter = mixed.lab.serve(
        "kubernetes", "report", "--name", "west", "--kubeconfig", mixed.west.reporter_config(), *to_plane
    )
    client, flags = mixed.lab.fleet(plane), ("--fleet", plane.address)
    try:
        wait_for(lambda: [each for each in client.constellations().constellations if each.summary.capacity], "a report")
        first, second = (kube_job(name, QUEUED, {"suspend": True}, cpu="8") for name in "ab")
        team.submit([first], *flags, at="")
        wait_for(lambda: client.consumption(team.name)[0].amount.get("cpu") == 8000, "it to count")
        assert client.constellations().constellations[0].summary.pending["cpu"] >= 8000
        team.submit([second], *flags, at="", code=4)
        (listed,) = json.loads(team.orbit("queue", *flags, "-o", "json").stdout)
        assert (listed["name"], listed["requests"], "Kueue's queue main" in listed["reason"]) == (
            "a",
            {"cpu": "8"},
            True,
        )
    finally:
        reporter.kill()


def test_an_indexed_jobs_result_outlasts_its_pods(team):
    spec = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimitPerIndex": 0}
    team.submit([kube_job("tasks", None, spec, command=["sh", "-c", "[ $JOB_COMPLETION_INDEX != 1 ]"])], at="east")
    team.kubectl("wait", "job/tasks", "--for=condition=Failed", "--timeout=60s", at="east")
    team.kubectl("delete", "pods", "--all", at="east")
    assert team.status("tasks")["reason"] == "1 of 3 tasks did not succeed: 1"


def test_a_job_that_makes_no_pod_gives_the_cause(team):
    team.apply([an_object("LimitRange", "small", spec={"limits": [{"type": "Pod", "max": {"cpu": "1m"}}]})], at="east")
    team.submit([kube_job("refused")], at="east")
    wait_for(lambda: "maximum cpu usage per Pod" in team.status("refused")["reason"], "the cause")


def result_of(status, *pod_ends):
    """Of a Job of one pod with a sidecar. Each pod has its phase, and the exit codes of its two containers."""
    job = kube_job("j", {"namespace": "default", "uid": "u"}) | {"status": status}
    spec = {"nodeName": "n", "initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}
    pods = [
        {
            "metadata": {"name": f"p{number}", "uid": f"p{number}", "creationTimestamp": f"{number}"},
            "spec": spec,
            "status": {
                "phase": phase,
                "initContainerStatuses": [{"name": "proxy", "state": {"terminated": {"exitCode": sidecar}}}],
                "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": main}}}],
            },
        }
        for number, (phase, main, sidecar) in enumerate(pod_ends)
    ]
    found = status_of(admitted := admitted_of(job), capsules_of(admitted, job, pods, ()))
    return found.state, found.exit_code


def test_the_result_is_the_jobs_and_its_main_containers():
    complete = {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}
    failed = {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}
    late = {"succeeded": 1, "conditions": [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}]}
    assert result_of(complete, ("Succeeded", 0, 143)) == ("Succeeded", 0)
    assert result_of(complete, ("Failed", 1, 0)) == ("Succeeded", 0)
    assert result_of(failed, ("Failed", 3, 143)) == ("Failed", 3)
    assert result_of(late, ("Succeeded", 0, 0)) == ("Failed", 124)
    assert result_of({}, ("Failed", 1, 0)) == ("Running", None)
