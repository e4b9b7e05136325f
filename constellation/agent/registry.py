"""Looks images up and pulls them with skopeo, which reads the usual auth files, and unpacks them."""

import asyncio
import hashlib
import json
import os
import re
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from constellation.agent.cache import size_of
from constellation.agent.drivers.reaper import libc
from constellation.agent.folder import remove_tree
from constellation.agent.image_layers import LayerUnpacker
from constellation.agent.tasks import in_thread
from orbit_api.disk.unpacking import Owner
from orbit_api.model.images import ImageRef
from orbit_api.primitives.checks import check_digest
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.quantity import describe_bytes

_POLICIES = ("/etc/containers/policy.json", "~/.config/containers/policy.json")
_SAID = re.compile(r'level=fatal msg=("(?:[^"\\]|\\.)*")')
_LOOK_UP_S = 60.0
_STALLED_S = 300.0
_WATCH_EVERY_S = 0.25


class Registries:
    """The methods raise TransferFailed with the registry's reason. `insecure` registries may use plain HTTP."""

    def __init__(self, skopeo: str, insecure: Collection[str], most_bytes: int) -> None:
        # skopeo wants a policy on signatures. A machine that has none takes any image, as Docker does.
        has_policy = any(Path(each).expanduser().exists() for each in _POLICIES)
        self._skopeo = [skopeo, *["--insecure-policy"] * (not has_policy)]
        self._insecure = insecure
        self._most_bytes = most_bytes
        self._looking_up: dict[ImageRef, asyncio.Task[bytes]] = {}

    def cache_name(self, digest: str, owner: Owner | None) -> str:
        """The cache name of an image. It includes the uid, because the user owns the unpacked files."""
        return f"image-{digest.removeprefix('sha256:')}-{owner.uid if owner else os.geteuid()}"

    async def digest_of(self, image: ImageRef) -> str:
        """The digest of the image's manifest or multi-platform index. Concurrent callers share one request."""
        if image.digest:
            return image.digest
        if image not in self._looking_up:
            arguments = ["inspect", "--raw", f"--tls-verify={self._verifies(image)}", f"docker://{image}"]
            self._looking_up[image] = task = asyncio.create_task(
                self._run([f"--command-timeout={_LOOK_UP_S}s", *arguments])
            )
            task.add_done_callback(lambda _: self._looking_up.pop(image).cancelled() or task.exception())
        return f"sha256:{hashlib.sha256(await asyncio.shield(self._looking_up[image])).hexdigest()}"

    async def pull(self, image: ImageRef, owner: Owner | None, folder: Path) -> None:
        """Pulls an image, and unpacks it to `rootfs` and `config.json` in `folder`."""
        blobs, flags = folder / "blobs", ["--quiet", "--retry-times=2", "--remove-signatures", "--dest-decompress"]
        flags.append(f"--src-tls-verify={self._verifies(image)}")
        copying = asyncio.create_task(self._run(["copy", *flags, f"docker://{image}", f"dir:{blobs}"]))
        try:
            await self._watch(copying, blobs)
        finally:
            copying.cancel()
            await asyncio.wait([copying])
        try:
            await in_thread(partial(self._unpack, blobs, folder, owner))
        except (KeyError, TypeError, ValueError) as error:
            raise TransferFailed(f"it is not a container image ({error})") from None

    def _verifies(self, image: ImageRef) -> str:
        return str(image.registry not in self._insecure).lower()

    async def _watch(self, copying: asyncio.Task[bytes], blobs: Path) -> None:
        loop = asyncio.get_running_loop()
        size_bytes, grew_s = 0, loop.time()
        while not (await asyncio.wait([copying], timeout=_WATCH_EVERY_S))[0]:
            if (now_bytes := size_of(blobs)) != size_bytes:
                size_bytes, grew_s = now_bytes, loop.time()
            if size_bytes > self._most_bytes:
                raise TransferFailed(f"it is larger than the node's --cache-size of {describe_bytes(self._most_bytes)}")
            if loop.time() - grew_s > _STALLED_S:
                raise TransferFailed(f"the registry sent nothing for {_STALLED_S:g}s")
        copying.result()

    async def _run(self, arguments: Sequence[str]) -> bytes:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(*self._skopeo, *arguments, **streams)  # type: ignore[arg-type]
        try:
            output, errors = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise TransferFailed(_reason_in(errors.decode(errors="replace")))
        return output

    def _unpack(self, blobs: Path, folder: Path, owner: Owner | None) -> None:
        def blob(described: dict[str, str]) -> Path:
            check_digest(described["digest"])
            return blobs / described["digest"].removeprefix("sha256:")

        manifest = json.loads((blobs / "manifest.json").read_bytes())
        blob(manifest["config"]).rename(folder / "config.json")
        (rootfs := folder / "rootfs").mkdir()
        if owner:
            os.chown(rootfs, *owner)
        unpacker = LayerUnpacker(rootfs, owner, self._most_bytes)
        for layer in manifest["layers"]:
            with blob(layer).open("rb") as file:
                unpacker.add_layer(file)
        remove_tree(blobs)
        with (folder / "config.json").open("rb") as file:
            libc.syncfs(file.fileno())  # One call syncs all of the image's files.


def _reason_in(errors: str) -> str:
    """Extracts the registry's message from skopeo's errors, without the context that skopeo puts in front."""
    said = re.sub(r"\\(.)", r"\1", found[1][1:-1]) if (found := _SAID.search(errors)) else errors
    said = re.sub(r'^(Error parsing image name "[^"]*"|initializing source \S+): ', "", said)
    return said + " (see `orbit node run --insecure-registry`)" * ("HTTP response to HTTPS" in said)
