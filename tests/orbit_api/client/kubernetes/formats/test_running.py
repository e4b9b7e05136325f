"""The fields that say how work runs, in Orbit's YAML and in Kubernetes'."""

import json
import sys

import pytest

from orbit_api import InvalidInput, Overlap, Probe, Restart, Schedule, read_files
from orbit_api.model.running import Port
from tests.harness.making import work
from tests.harness.pretend import PretendCluster


@pytest.fixture
def read(write):
    def read(kind, container=None, pod=None, **spec):
        template = {"spec": {"containers": [{"name": "c", "command": ["x"]} | (container or {})]} | (pod or {})}
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "m"}, "spec": {"template": template} | spec}
        return read_files(write("m.json", json.dumps(manifest))).missions[0].modules[0]

    return read


def test_variables_expand_in_commands_and_the_shells_own_forms_do_not(read):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)$(C)"}, {"name": "C", "value": "3"}]
    (payload,) = read("Job", {"env": env, "args": ["$(B) $$(A) $(date) $A $$"]}).payloads
    assert payload.command == ("x", "1$(C) $(A) $(date) $A $")
    doubling = [{"name": f"V{n}", "value": f"x$(V{n - 1})$(V{n - 1})"} for n in range(60)]
    with pytest.raises(InvalidInput, match="expands to more than"):
        read("Job", {"env": doubling})


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        ({"exec": {"command": ["ok"]}}, {"command": ("ok",)}),
        ({"httpGet": {"port": "web", "path": "up now"}}, {"port": 8080, "path": "/up%20now"}),
        ({"httpGet": {"port": 443, "scheme": "HTTPS"}}, {"port": 443}),
        ({"tcpSocket": {"port": "81"}, "failureThreshold": 5}, {"port": 81, "failures": 5}),
    ],
)
def test_probes(read, probe, expected):
    container = {"readinessProbe": probe, "ports": [{"name": "web", "containerPort": 8080}]}
    assert read("Deployment", container).payloads[0].readiness == Probe(period_s=10, **expected)


def test_jobs(read):
    def lifetime(module):
        return module.restart, module.max_restarts, module.replicas, module.completions, module.time_limit_s

    assert lifetime(read("Job")) == (Restart.NEVER, None, 1, 0, 0)
    assert lifetime(read("Job", pod={"restartPolicy": "OnFailure"})) == (Restart.ON_FAILURE, 6, 1, 0, 0)
    module = read("Job", backoffLimit=2, parallelism=3, completions=9, activeDeadlineSeconds=60)
    assert lifetime(module) == (Restart.ON_FAILURE, 2, 3, 9, 60)


@pytest.mark.parametrize(
    ("kind", "spec", "budgets"),
    [
        ("Deployment", {}, (3, 2)),
        ("Deployment", {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}, (1, 0)),
        ("Deployment", {"strategy": {"type": "Recreate"}}, (0, 10)),
        ("StatefulSet", {}, (0, 1)),
    ],
)
def test_rollouts_of_ten_replicas(read, kind, spec, budgets):
    rollout = read(kind, **spec).rollout
    assert (rollout.surge(10), rollout.unavailable(10)) == budgets


@pytest.mark.parametrize(
    ("module", "error"),
    [
        ("rollout: {max_surge: lots}", "rollout.max_surge: must be a count"),
        ("grace_s: 30s", "grace_s: must be a number"),
        ("grace_s: nan", "grace_s: must be from 0"),
        ("max_restarts: 3", "max_restarts: needs restart: OnFailure"),
        ("completions: 3", "completions: needs restart"),
        ("payloads: [{readiness: {prot: 80}}]", "did you mean port?"),
        ("payloads: [{readiness: {port: 80, command: [x]}}]", "readiness: must have a command or a port"),
        ('payloads: [{readiness: {port: 80, path: "/a\\r\\nHost: b"}}]', "path: .* must start with /"),
        ('payloads: [{command: ["a\\0"]}]', "command: must not hold a NUL"),
        ("payloads: [{env: {A=B: c}}]", "is not the name of a variable"),
    ],
)
def test_a_bad_field_is_named(write, module, error):
    with pytest.raises(InvalidInput, match=rf"m.yaml.*modules\[0\].*{error}"):
        read_files(write("m.yaml", f"kind: Mission\nname: m\nmodules:\n- {module}\n"))


def test_a_toleration_as_the_api_server_writes_it(read):
    written = {
        "key": "node.kubernetes.io/not-ready",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 300,
    }
    (toleration,) = read("Deployment", pod={"tolerations": [written]}).tolerations
    assert (toleration.key, toleration.operator, toleration.effect) == tuple(written.values())[:3]


CRON_JOB = """
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: ml, labels: {app: report}}
spec:
  schedule: "30 2 * * 1-5"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: c, command: [report]}]
"""


def test_a_cron_job_is_a_mission_with_a_schedule_and_the_jobs_that_it_made_are_skipped(write):
    owner = "ownerReferences: [{kind: CronJob, name: nightly}]"
    spec = "spec: {template: {spec: {containers: [{name: c}]}}}"
    made = f"apiVersion: batch/v1\nkind: Job\nmetadata: {{name: n-1, namespace: ml, {owner}}}\n{spec}"
    (mission,) = read_files(write("cron.yaml", f"{CRON_JOB}---\n{made}")).missions
    assert (mission.key, mission.held, mission.labels) == (("ml", "nightly"), True, {"app": "report"})
    assert mission.modules[0].max_restarts == 2
    assert mission.schedule == Schedule(
        cron="30 2 * * 1-5",
        time_zone="Europe/Berlin",
        overlap=Overlap.FORBID,
        starting_deadline_s=600,
        keep_succeeded=3,
        keep_failed=1,
    )


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("30 2 * * 1-5", "30 2 * *", "line 6: spec.schedule: '30 2 * *' must have five fields"),
        ("Europe/Berlin", "Berlin", "line 7: spec.timeZone: 'Berlin' is not a time zone"),
        ("Forbid", "Skip", "line 8: spec.concurrencyPolicy: must be 'Allow', 'Forbid' or 'Replace'"),
        ("[{name: c, command: [report]}]", "[]", "spec.jobTemplate.spec.template.spec.containers: must not be empty"),
    ],
)
def test_a_faulty_cron_job_is_refused_with_its_place(write, right, wrong, error):
    with pytest.raises(InvalidInput) as raised:
        read_files(write("cron.yaml", CRON_JOB.replace(right, wrong)))
    assert error in str(raised.value)


def test_a_probes_command_gets_the_values_as_they_are_written_and_a_variable_may_be_empty(read):
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}, {"name": "EMPTY"}]
    (payload,) = read("Job", {"env": env, "livenessProbe": {"exec": {"command": ["t", "$(A) $(B) $$ $(C)"]}}}).payloads
    assert (payload.liveness.command, payload.env) == (("t", "1 $(A) $ $(C)"), {"A": "1", "B": "1", "EMPTY": ""})


def test_retries_for_each_index_are_honoured(read):
    assert read("Job", completionMode="Indexed", completions=3, backoffLimitPerIndex=2).max_restarts == 2


def test_the_index_and_secrets_are_filled_in_on_the_node_once_and_an_escape_holds(rig):
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    env = [
        {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        {"name": "SHARD", "valueFrom": index},
        {"name": "PATH_", "value": "$(TOKEN)/$(SHARD)/$$(TOKEN)/$(JOB_COMPLETION_INDEX)"},
    ]
    words = ["--shard=$(JOB_COMPLETION_INDEX)", "$$(JOB_COMPLETION_INDEX)", "$(PATH_)", "$$$$", "$(open$$"]
    command = ["sh", "-c", 'echo "$@" "$PATH_"', "sh"]
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "command": command, "args": words, "env": env}]}
    spec = {"completionMode": "Indexed", "completions": 2, "parallelism": 2, "template": {"spec": pod}}
    rig.agent()
    rig.lab.orbit("secret", "set", *rig.at, "s", "k=$$(SHARD)")
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": spec}
    assert rig.orbit("apply", "-f", "-", stdin=json.dumps(job)).stderr == ""
    rig.orbit("wait", "j")
    path = "$$(SHARD)/1/$(TOKEN)/$(JOB_COMPLETION_INDEX)"
    expected = f"--shard=1 $(JOB_COMPLETION_INDEX) {path} $$ $(open$ {path}\n"
    assert rig.orbit("logs", "j", "--capsule", "1").stdout == expected


def test_a_jobs_own_deadline_counts_its_waiting_and_starts_afresh_when_it_is_resumed(write):
    def job(name, cpu, **spec):
        pod = {"containers": [{"name": "c", "command": ["x"], "resources": {"requests": {"cpu": cpu}}}]}
        spec |= {"activeDeadlineSeconds": 10, "template": {"spec": pod | {"restartPolicy": "Never"}}}
        manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
        return read_files(write("job.json", json.dumps(manifest))).missions[0]

    cluster = PretendCluster(nodes=1, cpu=4, now_s=1000)
    cluster.end_runs(lambda _: None)
    cluster.put_all(job("runs", 3), job("waits", 3), job("paused", 1))
    cluster.run_for(5)
    cluster.put(job("paused", 1, suspend=True))
    cluster.run_for(7)
    ends = [(each.state, each.reason_code, each.exit_code) for each in map(cluster.status, ("runs", "waits"))]
    assert ends == [("Failed", "DeadlineExceeded", 124), ("Failed", "DeadlineExceeded", None)]
    cluster.put(job("paused", 1))
    cluster.run_for(8)
    assert cluster.status("paused").state == "Running"
    cluster.run_for(4)
    assert cluster.status("paused").state == "Failed"


def test_an_http_probe_follows_a_redirect_to_its_own_host_only(rig):
    server = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302 if self.path == "/" else 500)
        self.send_header("Location", sys.argv[1])
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()"""
    payload = {"ports": (Port(),), "readiness": Probe(port_name="main", path="/", period_s=0.1, failures=1)}
    rig.agent()
    for name, target in (("broken", "/login"), ("away", "https://example.invalid/")):
        rig.apply(work(name, sys.executable, "-c", server, target, payload=payload))
    assert rig.ready("away")
    assert not rig.until("broken", lambda each: "status 500" in each.reason).execution.ready
