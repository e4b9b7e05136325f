"""A real API server and kube-scheduler on loopback, with nodes that are only objects."""

import json
import secrets
import subprocess
from contextlib import suppress

import requests

from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import free_addresses
from tests.harness.lab import ROOT, program


class Kube:
    def __init__(self, lab, etcd, *flags, name="k8s"):
        self._lab, self._folder, self.name = lab, lab.directory / f"kube-{name}", name
        self._folder.mkdir()
        (address,) = free_addresses(1)
        self._url, token = f"https://{address}", secrets.token_hex(16)
        (self._folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._flags = [
            *(
                f"--etcd-servers=http://{etcd.addresses[0]}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
            ),
            *(f"--secure-port={address.split(':')[1]}", f"--cert-dir={self._folder}", "--authorization-mode=RBAC"),
            *(f"--token-auth-file={self._folder}/tokens.csv", f"--service-account-issuer={self._url}"),
            *(f"--service-account-{each}-file={self._folder}/apiserver.key" for each in ("key", "signing-key")),
            *("--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"),
            *(f"--etcd-prefix=/{name}", "--kubelet-preferred-address-types=InternalIP"),
            *flags,
        ]
        self.certificate = self._folder / "apiserver.crt", self._folder / "apiserver.key"
        self._session = requests.Session()
        self._session.trust_env, self._session.verify = False, str(self._folder / "apiserver.crt")
        self._session.headers["Authorization"] = f"Bearer {token}"
        self.admin_config = self.kubeconfig("admin", token)
        self.start_api_server()

    def start_api_server(self):
        def is_ready():
            with suppress(OSError):
                return self._session.get(f"{self._url}/readyz", timeout=5).ok and self.call("GET", "namespaces/default")

        self.api_server = self._start("kube-apiserver", *self._flags)
        wait_for(is_ready, "the API server", 120)

    def start_scheduler(self):
        self._start("kube-scheduler", f"--kubeconfig={self.admin_config}", "--leader-elect=false", "--secure-port=0")

    def start_controllers(self):
        flags = (f"--kubeconfig={self.admin_config}", "--leader-elect=false", "--secure-port=0")
        self._start(
            "kube-controller-manager",
            *flags,
            "--controllers=job,cronjob,deployment,replicaset,statefulset,garbagecollector",
        )

    def call(self, method, path, body=None):
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        response = self._session.request(
            method, self._url + "/api/v1/" * (path[0] != "/") + path, json=body, headers=headers, timeout=30
        )
        if not response.ok:
            raise OSError(response.text)
        return response.json()

    def kubectl(self, *words):
        command = [
            program("kubectl"),
            f"--kubeconfig={self.admin_config}",
            f"--cache-dir={self._folder}/cache",
            *map(str, words),
        ]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)

    def kubeconfig(self, name, token):
        config = {
            "clusters": [
                {"name": self.name, "cluster": {"server": self._url, "certificate-authority": self._session.verify}}
            ],
            "users": [{"name": f"{self.name}-{name}", "user": {"token": token}}],
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": f"{self.name}-{name}"}}],
            "current-context": self.name,
        }
        (self._folder / name).write_text(json.dumps(config))
        return self._folder / name

    def reporter_config(self):
        """As the shipped service account, under the shipped role."""
        self.kubectl("apply", "-k", ROOT / "deploy/kubernetes/reporter")
        return self.kubeconfig(
            "reporter", self.kubectl("create", "token", "-n", "orbit", "orbit-reporter").stdout.strip()
        )

    def report_to(self, plane, *flags):
        where = ("--kubeconfig", self.reporter_config(), "--fleet", plane.address, "--report-every", "100ms")
        reporter = self._lab.serve("kubernetes", "report", "--name", self.name, *where, *flags)
        reporter.await_event("reporting")
        return reporter

    def add_node(self, name, labels=None, ready=True, spec=None, **allocatable):
        status = {"allocatable": {"pods": "110"} | allocatable, "conditions": [{"type": "Ready", "status": str(ready)}]}
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"} | (labels or {})
        self.call(
            "POST",
            "nodes",
            {
                "metadata": {"name": name, "labels": labels},
                "spec": spec,
                "status": status | {"capacity": status["allocatable"]},
            },
        )

    def add_pod(self, manifest):
        return self.call("POST", f"namespaces/{manifest['metadata']['namespace']}/pods", manifest)

    def _start(self, name, *flags):
        with (self._folder / f"{name}.log").open("a") as log:
            return self._lab.adopt(subprocess.Popen([program(name), *flags], stdout=log, stderr=log))
