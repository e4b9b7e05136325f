"""Stands for a kubelet: it runs its pods' commands on this machine, with their volumes, and serves the logs.

It pulls no image. A container with volumes gets a mount namespace, in which they lie beside this machine's files.
"""

import base64
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

NEW_ROOT = """set -e
mount -t tmpfs none {root}
for each in /*; do
    if [ -L "$each" ]; then cp -P "$each" {root}
    elif [ -d "$each" ] && [ "$each" != /tmp ]; then mkdir {root}"$each"; mount --rbind "$each" {root}"$each"; fi
done
mkdir {root}/tmp
{mounts}
exec chroot {root} env -C {folder} "$@"
"""


def now(timespec="seconds"):
    return datetime.now(UTC).isoformat(timespec=timespec).removesuffix("+00:00")


def expanded(text, variables):
    """By Kubernetes' rule for commands."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


class Container:
    def __init__(self, spec, words, variables):
        self.spec, self.lines, self._started, self._finished = spec, [], now() + "Z", ""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        own = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.process = subprocess.Popen(words, env=own | variables, start_new_session=True, **streams)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait(self):
        self._reader.join()
        return self.process.returncode

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL) if not self._finished else None

    def status(self):
        state = {"running": {"startedAt": self._started}, "terminated": None}
        if self._finished:
            ending = {
                "exitCode": self.process.returncode % 256,
                "startedAt": self._started,
                "finishedAt": self._finished,
            }
            if ending["exitCode"] and self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
                ending["message"] = "".join(each.partition(b" ")[2].decode() for each in self.lines[-80:])
            state = {"running": None, "terminated": ending}
        own = {key: self.spec[key] for key in ("name", "image")} | {"imageID": "", "restartCount": 0}
        return own | {"ready": not self._finished, "state": state}

    def _read(self):
        with self.process:
            for line in self.process.stdout:
                self.lines.append(f"{now('milliseconds')}000000Z ".encode() + line)
        self._finished = now() + "Z"


class Pod(threading.Thread):
    def __init__(self, kube, pod):
        super().__init__(daemon=True)
        self._kube, self._pod, self._spec = kube, pod, pod["spec"]
        self._namespace = f"namespaces/{pod['metadata']['namespace']}"
        self.path, self.containers = f"{self._namespace}/pods/{pod['metadata']['name']}", {}
        self._stopping = threading.Event()

    def run(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pod-"))
        try:
            while not self._stopping.is_set() and not self._prepared():
                self._stopping.wait(0.2)
            code = self._run_containers()
            for sidecar in (each for each in self.containers.values() if each.spec.get("restartPolicy") == "Always"):
                sidecar.process.terminate()
                sidecar.wait()
            self._report("Failed" if code else "Succeeded")
        finally:
            shutil.rmtree(self._folder)

    def stop(self, *, sidecars_too=False):
        self._stopping.set()
        for each in list(self.containers.values()):
            if sidecars_too or each.spec.get("restartPolicy") != "Always":
                each.kill()

    def _run_containers(self):
        for spec in self._spec.get("initContainers", ()):
            if self._stopping.is_set():
                return 1
            started = self._start(spec)
            if spec.get("restartPolicy") == "Always":
                self._stopping.wait(0.5)  # As long as a real runtime takes to start the next one.
            elif started.wait():
                return 1
        if self._stopping.is_set():
            return 1
        mains = list(map(self._start, self._spec["containers"]))
        self._report("Running")
        return any([each.wait() for each in mains])  # noqa: C419 (all are waited for)

    def _prepared(self):
        """Whether all Secrets and ConfigMaps are there."""
        with suppress(OSError):
            self._variables = {
                e["name"]: self._variables_of(e)
                for e in (*self._spec.get("initContainers", ()), *self._spec["containers"])
            }
            for volume in self._spec.get("volumes", ()):
                (folder := self._folder / volume["name"]).mkdir(exist_ok=True)
                for key, value in self._values(volume, "").items():
                    (folder / key).write_bytes(value)
            return True

    def _values(self, source, suffix):
        if named := source.get(f"secret{suffix}"):
            found = self._kube.call("GET", f"{self._namespace}/secrets/{named.get('secretName') or named['name']}")
            return {key: base64.b64decode(value) for key, value in found.get("data", {}).items()}
        if named := source.get(f"configMap{suffix}"):
            found = self._kube.call("GET", f"{self._namespace}/configmaps/{named['name']}")
            return {key: value.encode() for key, value in found.get("data", {}).items()}
        return {}

    def _variables_of(self, spec):
        variables = {}
        for source in spec.get("envFrom", ()):
            variables |= {source.get("prefix", "") + k: v.decode() for k, v in self._values(source, "Ref").items()}
        for each in spec.get("env", ()):
            if values := self._values(source := each.get("valueFrom", {}), "KeyRef"):
                variables[each["name"]] = values[next(iter(source.values()))["key"]].decode()
            else:
                variables[each["name"]] = expanded(each.get("value", ""), {})
        if index := self._pod["metadata"].get("annotations", {}).get("batch.kubernetes.io/job-completion-index"):
            variables["JOB_COMPLETION_INDEX"] = index
        return variables

    def _start(self, spec):
        variables = self._variables[spec["name"]]
        words = [
            expanded(each, variables)
            for each in (*spec.get("command", ["sleep", "600"]), *spec.get("args", ()) * ("command" in spec))
        ]
        if spec.get("volumeMounts"):
            (root := self._folder / f".root-{spec['name']}").mkdir()
            mounts = []
            for mount in spec["volumeMounts"]:
                source, place = (
                    self._folder / mount["name"] / mount.get("subPath", ""),
                    Path(f"{root}{mount['mountPath']}"),
                )
                make = ["mkdir", "-p", place] if source.is_dir() else ["install", "-D", "/dev/null", place]
                mounts += [shlex.join(map(str, each)) for each in (make, ["mount", "--bind", source, place])]
            script = NEW_ROOT.format(
                root=root, mounts="\n".join(mounts), folder=shlex.quote(spec.get("workingDir", "/"))
            )
            words = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c", script, "sh", *words]
        self.containers[spec["name"]] = started = Container(spec, words, variables)
        if self._stopping.is_set():
            self.stop()
        return started

    def _report(self, phase):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
        for kind in ("initContainer", "container"):
            names = (each["name"] for each in self._spec.get(f"{kind}s", ()))
            status[f"{kind}Statuses"] = [self.containers[each].status() for each in names if each in self.containers]
        with suppress(OSError):
            self._kube.call("PATCH", f"{self.path}/status", {"status": status})


class Kubelet:
    def __init__(self, kube, name="k1", cpu="8"):
        self._kube, self._name, self._stop = kube, name, threading.Event()
        self._pods = pods = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                since, (_, _, namespace, pod, container) = (
                    parse_qs(url.query).get("sinceTime", [""])[0],
                    url.path.split("/"),
                )
                found = [each for each in list(pods.values()) if each.path == f"namespaces/{namespace}/pods/{pod}"][-1]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(
                    b"".join(e for e in found.containers[container].lines if e[:19] >= since[:19].encode())
                )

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
        for pod in self._pods.values():
            pod.stop(sidecars_too=True)
        for pod in self._pods.values():
            pod.join(10)

    def _sync(self):
        while not self._stop.wait(0.1):
            with suppress(OSError):
                for pod in self._kube.call("GET", f"pods?fieldSelector=spec.nodeName={self._name}")["items"]:
                    metadata, running = pod["metadata"], self._pods.get(pod["metadata"]["uid"])
                    if "deletionTimestamp" not in metadata:
                        if not running:
                            self._pods[metadata["uid"]] = Pod(self._kube, pod)
                            self._pods[metadata["uid"]].start()
                    elif running and running.is_alive():
                        running.stop()
                    else:
                        self._kube.call("DELETE", f"{Pod(self._kube, pod).path}?gracePeriodSeconds=0")
