"""Gets what a run needs before its keeper can start: its images, its upload, its last downloads and its secrets."""

import asyncio
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from constellation.agent.cache import Cache
from constellation.agent.gateway import Gateway
from constellation.agent.host import Host
from constellation.agent.leader import Leader
from constellation.agent.registry import Registries
from constellation.agent.run import Run
from constellation.agent.tasks import in_thread
from orbit_api import wire
from orbit_api.model.agents import Order
from orbit_api.model.images import ImageRef
from orbit_api.model.mission import Module
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.model.secrets import Provision
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError, TransferFailed
from orbit_api.primitives.frozen import Labels
from orbit_api.v1 import agents_pb2 as pb

_ARCHIVE = "upload.tar"
_AWAIT_PIN_S = 0.02


class _Failed(Exception):
    def __init__(self, why: Why) -> None:
        self.why = why


class Preparer:
    def __init__(
        self, node: str, host: Host, leader: Leader, cache: Cache, registries: Registries | None, gateway: Gateway
    ) -> None:
        self._gateway = gateway
        self._node = node
        self._host = host
        self._leader = leader
        self._cache = cache
        self._registries = registries

    def is_needed(self, order: Order) -> bool:
        module = order.module
        return bool(module.upload or module.downloads or _has_secrets(module) or module.images or module.allocation)

    async def prepare(self, run: Run) -> None:
        """Prepares a run. If preparation fails, a job fails and a service is tried again."""
        if not self._registries and (
            run.order.module.needs_images or (run.order.module.images and not self._host.ignores_images)
        ):  # The node did run images when this run was placed.
            run.end(CapsuleState.PENDING, Why(Reason.EVICTED, f"Evicted: node {self._node} no longer runs images"))
            return
        backoff = Backoff(1.0, 300.0)
        while True:
            try:
                run.provisions = await self._gather(run)
                return
            except _Failed as failure:
                if run.order.module.is_job:
                    run.end(CapsuleState.FAILED, failure.why)
                    return
                run.say(failure.why.code, f"{failure.why}; trying again in {(pause_s := backoff.next_s()):g}s")
            await asyncio.sleep(pause_s)

    async def _gather(self, run: Run) -> tuple[Provision, ...]:
        module, archives = run.order.module, list[IO[bytes]]()
        if self._registries and module.images:
            images = {each: str(await self._image(self._registries, run, each)) for each in module.images}
            with _failing(Reason.ERR_IMAGE_PULL):
                run.folder.images.write_text(json.dumps(images))
        with _failing(Reason.UPLOAD_ERROR), ExitStack() as stack:
            if module.upload:
                run.say(Reason.PREPARING, "Preparing: fetching its upload")
                run.cached.add(name := _upload_name(run.order))
                entry = await self._cache.get(name, partial(self._fetch_upload, run.order))
                archives.append(stack.enter_context((entry / _ARCHIVE).open("rb")))
            if module.downloads:
                earlier = stack.enter_context(tempfile.TemporaryFile(dir=run.folder.path))
                if await in_thread(partial(run.pack_earlier_start, earlier)) or await self._fetch_earlier(run, earlier):
                    archives.append(earlier)
            await in_thread(partial(run.make_home, *archives))
        with _failing(Reason.START_ERROR):
            if module.allocation:
                await self._gateway.open()
            return await self._secrets(run) if _has_secrets(module) else ()

    async def _image(self, registries: Registries, run: Run, name: str) -> Path:
        run.say(Reason.PREPARING, f"Preparing: the image {name}")
        with _failing(Reason.ERR_IMAGE_PULL, f"{name}: "):
            image = ImageRef.parse(name)
            if not run.pins[name]:
                run.found_digests = Labels(run.found_digests | {name: await registries.digest_of(image)})
                run.folder.ring()
            while not run.pins[name]:  # noqa: ASYNC110 (its next orders bring it)
                await asyncio.sleep(_AWAIT_PIN_S)
            image = image._replace(digest=run.pins[name])
            run.cached.add(entry := registries.cache_name(image.digest, owner := self._host.owner(run.order)))
            return await self._cache.get(entry, partial(registries.pull, image, owner))

    async def _fetch_upload(self, order: Order, folder: Path) -> None:
        digest = hashlib.sha256()
        with (folder / _ARCHIVE).open("wb") as file:
            while True:
                request = pb.GetUploadRequest(
                    node=self._node, team=order.capsule.team, digest=order.module.upload, offset=file.tell()
                )
                part = (await self._leader.call("GetUpload", request)).part
                digest.update(data := part.data)
                await in_thread(partial(file.write, data))
                if not data or file.tell() >= part.size:
                    break
            file.flush()
            await in_thread(partial(os.fsync, file.fileno()))
        if f"sha256:{digest.hexdigest()}" != order.module.upload:
            raise TransferFailed("the Constellation's copy is damaged")

    async def _fetch_earlier(self, run: Run, archive: IO[bytes]) -> bool:
        """Fetches the downloads that the run's last attempt left. Returns whether there are any."""
        while True:
            request = pb.GetEarlierResultsRequest(node=self._node, run_id=run.order.run_id, offset=archive.tell())
            part = (await self._leader.call("GetEarlierResults", request)).part
            if not part.data and (part.size or archive.tell()):
                raise TransferFailed("the downloads of its last attempt were deleted while they were being read")
            await in_thread(partial(archive.write, part.data))
            if archive.tell() >= part.size:
                return bool(part.size)
            run.say(Reason.PREPARING, "Preparing: fetching the downloads of its last attempt")

    async def _secrets(self, run: Run) -> tuple[Provision, ...]:
        backoff, request = Backoff(0.25, 5.0), pb.GetSecretsRequest(node=self._node, run_id=run.order.run_id)
        while (answer := await self._leader.call("GetSecrets", request)).missing:
            run.say(Reason.MISSING_SECRET, f"Waiting: {answer.missing}")
            await asyncio.sleep(backoff.next_s())
        return wire.decode_all(Provision, answer.provisions, "provisions")


def _has_secrets(module: Module) -> bool:
    return module.inherits_environment or any(each.uses_secrets for each in module.all_payloads)


def _upload_name(order: Order) -> str:
    """The cache name of an upload. Uploads are kept per team, as in the Constellation."""
    return f"upload-{hashlib.sha256(f'{order.capsule.team}/{order.module.upload}'.encode()).hexdigest()}"


@contextmanager
def _failing(code: Reason, subject: str = "") -> Iterator[None]:
    try:
        yield
    except OrbitError as error:
        raise _Failed(Why(code, f"{code}: {subject}{error}")) from None
    except OSError as error:
        raise _Failed(Why(code, f"{code}: {subject}{error.strerror} on the node")) from None
