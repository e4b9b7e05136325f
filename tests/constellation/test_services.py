"""Services on real agents, behind a real proxy."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest
import requests

from orbit_api import Payload, Port, Probe, Restart
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import program
from tests.harness.making import mission
from tests.harness.rig import Rig, lines_of
from tests.harness.web import free_port

pytestmark = pytest.mark.slow

# It takes a moment to start, and SIGTERM kills it at once. With the version `bad`, it serves and then exits.
SERVER = """
import http.server, os, sys, threading, time

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if sys.argv[1] == "bad" else 200)
        self.end_headers()
        self.wfile.write(f"{sys.argv[1]} {os.environ['CAPSULE_NAME']}".encode())

time.sleep(0.5)
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
MOST_REQUESTS = 20_000


def service_file(write, version, replicas=4, deadline_s=600, **settings):
    payload = {"command": [sys.executable, "-c", SERVER, version], "ports": [{"name": "http"}]}
    payload["readiness"] = {"port_name": "http", "path": "/", "period_s": 0.2, "timeout_s": 5}
    module = {"replicas": replicas, "payloads": [payload], "spread": [{"required": False}], **settings}
    module["rollout"] = {"max_surge": 2, "max_unavailable": 0, "progress_deadline_s": deadline_s}
    return write(f"{version}.json", json.dumps({"kind": "Mission", "name": "web", "modules": [module]}))


class Traffic(threading.Thread):
    """`answers` counts them by their first word, or by what went wrong."""

    def __init__(self, url):
        super().__init__(daemon=True)
        self.url, self.answers, self.done = url, Counter(), threading.Event()
        self.session = requests.Session()
        self.session.trust_env = False

    def ask(self):
        try:
            reply = self.session.get(self.url, timeout=30)
        except requests.RequestException as error:
            return repr(error)
        return reply.text if reply.ok else f"status-{reply.status_code}"

    def run(self):
        for _ in range(MOST_REQUESTS):
            self.answers[self.ask().split()[0]] += 1
            if self.done.wait(0.02):
                return


def start_traefik(lab, write, endpoints_url):
    """With no retries and no health checks of its own, so that it hides nothing."""
    port, router = free_port(), {"rule": "PathPrefix(`/`)", "service": "default_web_http@http"}
    routes = write("routes.yaml", json.dumps({"http": {"routers": {"web": router}}}))
    flags = [
        *(
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            "--providers.providersThrottleDuration=0.1s",
        ),
        f"--entryPoints.web.address=127.0.0.1:{port}",
        *(f"--providers.http.endpoint={endpoints_url}", "--providers.http.pollInterval=1s"),
        f"--providers.file.filename={routes}",
    ]
    with (lab.directory / "traefik.log").open("w") as log:
        lab.adopt(
            subprocess.Popen([program("traefik"), *flags], stdout=log, stderr=log, env={"PATH": os.environ["PATH"]})
        )
    return f"http://127.0.0.1:{port}/"


def test_no_request_fails_through_rollouts_a_drain_a_scale_down_and_a_restart(lab, write):
    http = f"127.0.0.1:{free_port()}"
    rig = Rig(lab, "--http", http, "--collect-every", "2s")
    for name in ("n1", "n2"):
        rig.agent(name)
    wait_for(lambda: rig.client.status().agents == 2, "both agents")

    def rollout(*words, **settings):
        return lab.orbit("rollout", *words, *rig.at, **settings)

    def listed():
        return rig.client.services.endpoints("web")

    rig.orbit("apply", "-f", service_file(write, "one"), "--wait-ready")
    assert Counter(each.node for each in listed()) == {"n1": 2, "n2": 2}
    traffic = Traffic(start_traefik(lab, write, f"http://{http}/endpoints/traefik"))
    wait_for(lambda: traffic.ask().startswith("one"), "the proxy")
    traffic.start()

    assert "version 2 is rolled out" in rig.orbit("apply", "-f", service_file(write, "two"), "--wait-ready").stdout
    rig.orbit("apply", "-f", service_file(write, "bad", deadline_s=4))
    assert "progress deadline; `orbit rollout undo web`" in rollout("status", "web", code=1).stderr
    rig.orbit("apply", "-f", service_file(write, "bad"))
    rollout("undo", "web", "--wait")
    assert [each["version"] for each in json.loads(rollout("history", "web", "-o", "json").stdout)] == [1, 3, 4]

    assert "2 capsules left it" in rig.orbit("drain", "n1").stdout
    assert [each.node for each in listed()] == ["n2"] * 4
    rig.orbit("scale", "web", "--replicas", 2)
    time.sleep(2)  # The proxy must get one poll in. It would keep its last list for as long as the restart takes.
    rig.restart()  # While the last two to go have yet to stop.
    rollout("restart", "web", "--wait")
    time.sleep(6)

    traffic.done.set()
    traffic.join()
    assert traffic.answers.keys() == {"one", "two"}
    assert 500 < traffic.answers.total() < MOST_REQUESTS
    assert {traffic.ask().split()[1] for _ in range(10)} == {each.capsule for each in listed()}
    rig.orbit("scale", "web", "--replicas", 0)
    wait_for(lambda: traffic.ask() == "status-404", "the proxy to have no service")


def test_prometheus_finds_the_ready_capsules(lab, write):
    http = f"127.0.0.1:{free_port()}"
    rig = Rig(lab, "--http", http)
    rig.agent()
    rig.orbit("apply", "-f", service_file(write, "one", 2), "--wait-ready")
    found = {"job_name": "web", "http_sd_configs": [{"url": f"http://{http}/endpoints/prometheus?mission=web"}]}
    config = write("prometheus.yml", json.dumps({"scrape_configs": [found]}))
    command = [program("promtool"), "check", "service-discovery", "--timeout=7s", config, "web"]
    targets = json.loads(subprocess.run(command, capture_output=True, check=True, env={}).stdout)
    printed = json.loads(rig.orbit("get", "endpoints", "web", "-o", "prometheus").stdout)
    addresses = [each.address for each in rig.client.services.endpoints()]
    assert sorted(each["labels"]["instance"] for each in targets) == sorted(addresses)
    assert [each["targets"][0] for each in printed] == addresses
    assert len(addresses) == 2
    assert Traffic(f"http://{http}/endpoints/prometheus?name=web").ask() == "status-400"


def test_a_pipeline_learns_why_a_service_is_not_ready(rig, write):
    rig.agent()
    waited = rig.orbit("apply", "-f", service_file(write, "bad", 1), "--wait-ready", "--timeout", "2s", code=124)
    assert ("web-0 is not ready" in waited.stdout, "its rollout goes on" in waited.stderr) == (True, True)
    rig.until("web", lambda each: each.reason == "NotReady: its readiness probe fails: status 503")
    assert "no endpoints found" in rig.orbit("get", "endpoints", "web").stderr
    assert "no earlier version" in rig.lab.orbit("rollout", "undo", "web", *rig.at, code=1).stderr
    rig.apply(mission("job", restart=Restart.NEVER))
    assert "is a job" in rig.lab.orbit("rollout", "status", "job", *rig.at, code=1).stderr
    drained = rig.orbit("drain", "n1", "--deadline", "2s")
    assert "default/web: 0 of 1 new capsules are ready, 1 old remain; web-1 is Pending" in drained.stderr
    assert "the deadline has passed: 1 replica stopped" in drained.stderr


def probed(script, **probes):
    payload = Payload(command=("sh", "-c", script), ports=(Port(),), **probes)
    return mission("web", cpu=None, payloads=(payload,), stop_delay_s=1.5)


def file_probe(name, **fields):
    return Probe(command=("test", "-e", name), period_s=0.1, timeout_s=10, **fields)


def test_liveness_restarts_a_payload_but_only_once_its_startup_probe_has_passed(rig):
    rig.agent()
    script = (
        "test -e again && exec sleep 1000; sleep 1.5; touch again alive started; sleep 1; rm alive started; sleep 1000"
    )
    rig.apply(probed(script, liveness=file_probe("alive", failures=2), startup=file_probe("started", failures=40)))
    assert rig.ready("web").execution.restarts == 0
    for restarts, kind in enumerate(("liveness", "startup"), start=1):
        execution = rig.until("web", lambda each, least=restarts: each.execution.restarts >= least).execution
        assert (execution.restarted_after, execution.ready) == (
            f"Unhealthy: it failed its {kind} probe: its command exited with code 1",
            False,
        )


@pytest.mark.parametrize("cause", ["scaled down", "agent stopped"])
def test_an_address_leaves_the_list_before_its_process_is_told_to_stop(rig, tmp_path, cause):
    agent, told = rig.agent("n1", "--stop-on-exit"), tmp_path / "told"
    rig.apply(probed(f"trap 'date +%s.%N >{told}; exit' TERM; sleep 1000 & wait"))
    wait_for(rig.client.services.endpoints, "its address")
    if cause == "scaled down":
        rig.client.scale("web", 0)
    else:
        agent.process.terminate()
    wait_for(lambda: not rig.client.services.endpoints(), "the list to be empty")
    unlisted_s = time.time()
    assert float(lines_of(told, 1)[0]) > unlisted_s
