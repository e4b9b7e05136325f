import json
import re

import requests

from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT


def test_the_manifests_apply_and_their_commands_run_and_pass_their_probes(kube, lab, issue):
    for part in ("plane", "reporter"):
        assert kube.kubectl("apply", "-k", ROOT / "deploy/kubernetes" / part).stderr == ""  # No Pod Security warning.

    def start(name, certs):
        (only,) = json.loads(kube.kubectl("get", "-n", "orbit", "deployment", name, "-o", "json").stdout)["spec"][
            "template"
        ]["spec"]["containers"]
        words = (
            " ".join(only["args"])
            .replace("=/certs", f"={certs}")
            .replace("=/budgets", f"={ROOT}/deploy/kubernetes/plane")
        )
        return only, re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", words).split()

    plane_container, words = start("orbit-plane", issue("plane", "p"))
    plane = lab.serve(*words)
    reporter_container, words = start("orbit-reporter", certs := issue("constellation", "my-cluster"))
    settings = kube.call(
        "GET", f"namespaces/orbit/configmaps/{reporter_container['envFrom'][0]['configMapRef']['name']}"
    )["data"]
    assert settings.keys() == {"ORBIT_NAME", "ORBIT_FLEET"}
    reporter = lab.serve(
        *words, "--name", settings["ORBIT_NAME"], "--fleet", plane.address, "--kubeconfig", kube.reporter_config()
    )

    with requests.Session() as session:
        session.trust_env = False
        for server, container in ((plane, plane_container), (reporter, reporter_container)):
            for probe in (container["readinessProbe"]["httpGet"], container["livenessProbe"]["httpGet"]):
                url = server.await_event("serving http")["url"]
                assert url.startswith(probe["scheme"].lower() + ":")
                assert session.get(url + probe["path"], verify=str(certs / "ca.crt"), timeout=30).ok
    reader = ("--fleet", plane.address, "--certs", issue("reader", "r"))
    assert wait_for(lambda: lab.json("get", "constellations", *reader), "a report")[0]["name"] == "my-cluster"
    allowed = kube.kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:orbit:orbit-reporter").stdout
    assert [line.split()[0] for line in allowed.splitlines() if "list watch" in line] == [
        "limitranges",
        "namespaces",
        "nodes",
        "pods",
        "resourcequotas",
        "jobs.batch",
    ]
