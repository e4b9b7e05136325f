"""A real registry on loopback, and small images of busybox to push to it."""

import gzip
import hashlib
import io
import json
import platform
import socket
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import requests

from orbit_cli.demo.processes import wait_for

OCI = "application/vnd.oci.image"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
ACCOUNTS = {"etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1234:99::/home/app:/bin/sh\n", "etc/group": "staff:x:50:\n"}
# The password is "sesame".
HTPASSWD = "ann:$2b$04$fyv8/Cu8mqUVAGkTrSo/IeqF5rr./PpsMbguPc2G7Vc8H60oZWKpK\n"


class Link(str):
    """The content of a symbolic link."""


class HardLink(str):
    pass


def tar_of(entries):
    """By name: text, bytes, a link, or None for a folder. A list of pairs may have a name twice."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for name, content in entries.items() if isinstance(entries, dict) else entries:
            member, data = tarfile.TarInfo(name), b""
            member.mode = 0o755
            if content is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, Link | HardLink):
                member.type, member.linkname = (
                    tarfile.SYMTYPE if isinstance(content, Link) else tarfile.LNKTYPE,
                    content,
                )
            else:
                member.size = len(data := content if isinstance(content, bytes) else content.encode())
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry:
    def __init__(self, program, busybox, folder, *, needs_password=False):
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        settings = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(folder)}},
            "http": {"addr": self.address},
        }
        self._http = requests.Session()
        self._http.trust_env = False
        if needs_password:
            (folder / "htpasswd").write_text(HTPASSWD)
            settings["auth"], self._http.auth = (
                {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}},
                ("ann", "sesame"),
            )
        (folder / "config.yml").write_text(json.dumps(settings))
        self._log = folder / "log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [program, "serve", folder / "config.yml"], stdout=log, stderr=subprocess.DEVNULL
            )
        applets = subprocess.check_output([busybox, "--list"], text=True).split()
        links = {f"bin/{each}": Link("busybox") for each in applets if each != "busybox"}
        self._base = {"bin/busybox": Path(busybox).read_bytes(), "tmp": None} | links | ACCOUNTS
        wait_for(self._answers, "the registry")

    def push(self, name, *layers, **config):
        """Busybox, with these layers over it. Returns the image's full name."""
        repository, _, tag = name.partition(":")
        tars = [tar_of(each) for each in (self._base, *layers)]
        rootfs = {"type": "layers", "diff_ids": list(map(digest_of, tars))}
        described = {"architecture": ARCHITECTURE, "os": "linux", "config": config, "rootfs": rootfs}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self._blob(repository, json.dumps(described).encode(), "config.v1+json"),
            "layers": [self._blob(repository, gzip.compress(each, 1, mtime=0), "layer.v1.tar+gzip") for each in tars],
        }
        url, headers = (
            f"http://{self.address}/v2/{repository}/manifests/{tag or 'latest'}",
            {"Content-Type": manifest["mediaType"]},
        )
        self._http.put(url, json.dumps(manifest), headers=headers).raise_for_status()
        return f"{self.address}/{name}"

    def blobs_served(self, repository):
        return self._log.read_text().count(f"GET /v2/{repository}/blobs/")

    def close(self):
        self._http.close()
        self._process.kill()
        self._process.wait()

    def _answers(self):
        with suppress(requests.ConnectionError):
            return self._http.get(f"http://{self.address}/v2/").ok

    def _blob(self, repository, content, kind):
        place = self._http.post(f"http://{self.address}/v2/{repository}/blobs/uploads/").headers["Location"]
        self._http.put(place, content, params={"digest": digest_of(content)}).raise_for_status()
        return {"mediaType": f"{OCI}.{kind}", "digest": digest_of(content), "size": len(content)}
