"""Stands for a kubelet: it runs each of its pods' first command on this machine, and serves the logs."""

import os
import re
import signal
import ssl
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def now(timespec="seconds"):
    return datetime.now(UTC).isoformat(timespec=timespec).removesuffix("+00:00")


def expanded(text, variables):
    """By Kubernetes' rule for commands."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


class Kubelet:
    def __init__(self, kube, name="k1", cpu="8"):
        self._kube, self._name, self._stop = kube, name, threading.Event()
        self._processes, self._logs = {}, {}
        logs = self._logs

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                since = parse_qs(url.query).get("sinceTime", [""])[0][:19].encode()
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"".join(line for line in logs[url.path.split("/")[3]] if line[:19] >= since))

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*kube.certificate)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        kube.add_node(name, cpu=cpu, memory="16Gi")
        where = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
        where["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self._server.server_port}}
        kube.call("PATCH", f"nodes/{name}/status", {"status": where})
        self._threads = [threading.Thread(target=each) for each in (self._server.serve_forever, self._sync)]
        for thread in self._threads:
            thread.start()

    def close(self):
        self._stop.set()
        self._server.shutdown()
        self._server.server_close()
        for thread in self._threads:
            thread.join()
        for process in self._processes.values():
            self._kill(process)

    def _sync(self):
        while not self._stop.wait(0.1):
            with suppress(OSError):
                for pod in self._kube.call("GET", f"pods?fieldSelector=spec.nodeName={self._name}")["items"]:
                    metadata = pod["metadata"]
                    path = f"namespaces/{metadata['namespace']}/pods/{metadata['name']}"
                    if "deletionTimestamp" in metadata:
                        self._kill(self._processes.get(metadata["uid"]))
                        self._kube.call("DELETE", f"{path}?gracePeriodSeconds=0")
                    elif metadata["uid"] not in self._processes:
                        self._start(pod, path)

    def _start(self, pod, path):
        container, annotations = pod["spec"]["containers"][0], pod["metadata"].get("annotations", {})
        variables = {each["name"]: expanded(each.get("value", ""), {}) for each in container.get("env", ())}
        if index := annotations.get("batch.kubernetes.io/job-completion-index"):
            variables["JOB_COMPLETION_INDEX"] = index
        words = [expanded(each, variables) for each in container.get("command", ["sleep", "600"])]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(words, env=os.environ | variables, start_new_session=True, **streams)
        self._processes[pod["metadata"]["uid"]], lines, started = process, [], now() + "Z"
        self._logs[pod["metadata"]["name"]] = lines

        def report(phase, **state):
            own = {key: container[key] for key in ("name", "image")} | {"imageID": "", "restartCount": 0}
            state = {"running": None, "terminated": None} | state
            ready = [{"type": "Ready", "status": str(phase == "Running")}]
            statuses = [own | {"ready": phase == "Running", "state": state}]
            with suppress(OSError):
                status = {"phase": phase, "conditions": ready, "containerStatuses": statuses}
                self._kube.call("PATCH", f"{path}/status", {"status": status})

        def follow():
            with process:
                report("Running", running={"startedAt": started})
                for line in process.stdout:
                    lines.append(f"{now('milliseconds')}000000Z ".encode() + line)
            ending = {"exitCode": process.returncode % 256, "startedAt": started, "finishedAt": now() + "Z"}
            report("Failed" if process.returncode else "Succeeded", terminated=ending)

        threading.Thread(target=follow, daemon=True).start()

    @staticmethod
    def _kill(process):
        if process and process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
