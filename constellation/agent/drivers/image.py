"""Runs a Payload in a container of its image, which the agent has pulled and unpacked."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path, PurePosixPath

from constellation.agent.drivers.cdi import add_gpus
from constellation.agent.drivers.driver import Child, StartError, Streams, environment, own_words
from constellation.agent.drivers.namespaces import IMAGE, ROOTFS, STAGE, Namespaces, make_stage
from constellation.agent.drivers.oci import Edits, Json, UnpackedImage, config_of, process_of
from constellation.agent.drivers.runc import PROGRAM, Runc
from constellation.agent.drivers.setting import Setting
from constellation.agent.folder import remove_tree
from constellation.agent.host import capsule_variables
from constellation.agent.tasks import in_thread
from orbit_api.disk.unpacking import Owner
from orbit_api.model.new_work import SCRATCH
from orbit_api.model.transfers import Terminal
from orbit_api.primitives.errors import TransferFailed

_ROOT = Owner(0, 0)
_NAME_SERVICE = ("/etc/resolv.conf", "/etc/hosts")


class ImageDriver:
    """Each start gets a fresh writable layer, as in Kubernetes. `warning` is added to the capsule's reason."""

    def __init__(self, setting: Setting, image: Path) -> None:
        self._setting = setting
        self._stage = (
            setting.folder.make_private(f"container-{setting.position}", Path(setting.host.work_dir)) / "stage"
        )
        self._started: tuple[Namespaces, Runc] | None = None
        self._edits = Edits()
        try:
            self._image = UnpackedImage(image)
            self.stop_signal = self._image.stop_signal
            self._user, self._user_home = self._image.user(setting.payload)
        except (ValueError, TypeError, AttributeError, TransferFailed) as error:
            raise StartError(f"its image's configuration makes no sense: {error}") from None
        self.warning = ""
        if self._user != _ROOT and not setting.owner:
            self.warning = (
                f"it runs as root in its container, not as user {self._user.uid}, which needs an agent run as root"
            )
            self._user = _ROOT

    async def start(self, streams: Streams) -> Child:
        setting = self._setting
        words = self._image.command(setting.payload, own_words(setting.order, setting.payload, setting.provision))
        try:
            namespaces = Namespaces(setting.owner, self._user, self._stage, self._prepare_stage())
        except OSError as error:
            raise StartError(f"cannot set up its container: {error.strerror}") from None
        self._started = namespaces, (runc := Runc(setting, self._stage, namespaces))
        process = self._process(words, streams)
        return await runc.run(config_of(process, STAGE / ROOTFS, self._edits), streams)

    async def enter(self, command: Sequence[str], streams: Streams) -> Child:
        if not self._started:
            raise StartError("its container is not running")
        return await self._started[1].exec(self._process(command, streams), streams)

    async def release(self) -> None:
        if self._started:
            namespaces, runc = self._started
            self._started = None
            with closing(namespaces):
                await runc.delete()
        await in_thread(partial(remove_tree, self._stage))

    def _process(self, command: Sequence[str], streams: Streams) -> Json:
        setting = self._setting
        order, payload = setting.order, setting.payload
        # The container sees only its own GPUs, numbered from 0.
        devices = list(map(str, range(len(order.capsule.gpus))))
        variables = (
            {"HOME": self._user_home}
            | self._image.env
            | environment(order, payload, setting.provision, streams)
            | self._edits.env
            | capsule_variables(order, payload, Path(SCRATCH), devices, setting.restarts())
        )
        terminal = streams if isinstance(streams, Terminal) else None
        return process_of(command, variables, self._working_dir(), self._user, terminal)

    def _working_dir(self) -> str:
        module = self._setting.order.module
        usual = SCRATCH if module.upload or module.downloads else self._image.working_dir
        return str(PurePosixPath("/", usual, self._setting.payload.working_dir))

    def _prepare_stage(self) -> dict[str, Path]:
        """Creates the stage, and returns what to mount on it. `_edits` then binds those mounts into the container."""
        setting, self._edits = self._setting, Edits()
        wanted = [(setting.home, SCRATCH, False)]
        wanted += [
            (Path(source), target, mode == "ro") for source, target, mode in (m.split(":") for m in setting.host.mounts)
        ]
        for path, file in setting.secret_files.items():
            wanted += [
                (file, each, True) for each in {str(PurePosixPath(top, path)) for top in (SCRATCH, self._working_dir())}
            ]
        binds = {PROGRAM: Path(setting.host.runc), IMAGE: self._image.rootfs}
        for number, (source, target, read_only) in enumerate(wanted):
            binds[f"mount-{number}"] = source
            self._edits.bind(STAGE / f"mount-{number}", target, read_only=read_only)
        make_stage(self._stage, setting.owner, binds)
        self._copy_name_service()
        if devices := setting.host.devices(setting.order):
            add_gpus(self._edits, devices, setting.host.cdi_dirs)
        return binds

    def _copy_name_service(self) -> None:
        """Copies resolv.conf and hosts into the container, which shares the machine's network."""
        for path in _NAME_SERVICE:
            with suppress(FileNotFoundError):
                shutil.copy(path, copy := self._stage / os.path.basename(path))  # noqa: PTH119
                self._edits.bind(STAGE / copy.name, path, read_only=True)
