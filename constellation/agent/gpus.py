"""Finds the machine's NVIDIA GPUs through NVML, and watches their use and their health."""

import ctypes
import itertools
import json
import math
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pynvml
import structlog

from constellation.agent.marks import mark_on
from orbit_api.disk.atomic_write import write_whole
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.limits import MIB

_NAME = re.compile(r"[0-9]+|(GPU|MIG)-\S+")
_READ_EVERY_S = 1.0
_HUNG_AFTER_S = 60.0
_MOST_UNKNOWN_ERRORS = 3
_GONE = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_ERROR_RESET_REQUIRED)
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
# The Xid errors that mean a faulty device. Most others are caused by programs, and must not take a GPU out of use.
_FATAL_XIDS = {
    48: "a double-bit ECC error",
    62: "its microcontroller has halted",
    64: "it could not remap bad memory",
    74: "an NVLink error",
    79: "it has fallen off the bus",
    95: "an uncontained ECC error",
    119: "its GSP does not answer",
    120: "a GSP error",
    140: "an unrecovered ECC error",
}

log = structlog.get_logger()


class Device(NamedTuple):
    """`number` is the one that nvidia-smi shows."""

    number: int
    uuid: str
    model: str
    memory_bytes: int
    is_split: bool = False  # Split by MIG, so that CUDA can use only its parts.


class GpuUse(NamedTuple):
    """A device that is busy all the time is 1,000 `milli`."""

    milli: int = 0
    memory_bytes: int = 0


class Reading(NamedTuple):
    whole: GpuUse
    by_run: dict[int, GpuUse]  # Keyed by `Mark.run`.


def choose_gpus(data_dir: Path, count: int | None, ids: Sequence[str]) -> dict[str, Device | None]:
    """The node's GPUs, by their names for CUDA. Flags override CUDA_VISIBLE_DEVICES, which overrides NVML."""
    if ids and count not in (None, len(ids)):
        raise InvalidInput(f"names {len(ids)} devices, and --gpu says {count}", "--gpu-ids")
    devices = _find_devices(data_dir) if count != 0 else []
    if ids:
        return {each: _named(each, devices) for each in ids}
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) not in (None, "all"):
        # CUDA stops at the first entry that names no device, such as -1.
        names = list(dict.fromkeys(itertools.takewhile(_NAME.fullmatch, map(str.strip, str(listed).split(",")))))
        if count and len(names) < count:
            cause = f"is {count}, and CUDA_VISIBLE_DEVICES={quoted(listed)} allows {len(names)}; give --gpu-ids"
            raise InvalidInput(cause, "--gpu")
        named = {each: _named(each, devices) for each in names[:count]}
        return {name: each for name, each in named.items() if each or count or (devices and name.startswith("MIG-"))}
    if count is not None:
        return {str(each): _named(str(each), devices) for each in range(min(count, limits.GPUS_PER_NODE))}
    for each in (each for each in devices if each.is_split):
        log.warning("a GPU is split by MIG, and is not used; give its parts' UUIDs to --gpu-ids", number=each.number)
    numbers = Counter(each.number for each in devices)  # A vanished device's number may have passed to the next device.
    return {each.uuid if max(numbers.values()) > 1 else str(each.number): each for each in devices if not each.is_split}


def _named(name: str, devices: Sequence[Device]) -> Device | None:
    """Finds a device by its number or, as CUDA allows, by a prefix of its UUID."""
    return next(
        (e for e in devices if (e.uuid.startswith(name) if name.startswith("GPU-") else name == str(e.number))), None
    )


def _find_devices(data_dir: Path) -> list[Device]:
    """Lists the GPUs. A GPU seen since boot keeps its position even if it vanishes, because capsules use positions."""
    file, boot = data_dir / "gpus.json", Path("/proc/sys/kernel/random/boot_id").read_text()
    known, found = [], _present()
    with suppress(OSError, ValueError, KeyError, TypeError):
        known = [Device(*each) for each in json.loads(file.read_bytes())[boot]]
    devices = {each.uuid: each for each in (*known, *found)}
    with suppress(OSError):
        if devices:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(file, json.dumps({boot: list(devices.values())}).encode())
    return list(devices.values())


def labels_for(devices: Sequence[Device]) -> Labels:
    """The labels that NVIDIA's tools give a Kubernetes node. With several models, the smallest memory is reported."""
    if not devices:
        return Labels()
    labels = {"count": len(devices), "memory": min(each.memory_bytes for each in devices) // MIB}
    product = {"nvidia.com/gpu.product": model} if (model := model_of(devices)) else {}
    return Labels({f"nvidia.com/gpu.{name}": str(value) for name, value in labels.items()} | product)


def model_of(devices: Sequence[Device]) -> str:
    return "-".join(devices[0].model.split()) if len({each.model for each in devices}) == 1 else ""


def _present() -> list[Device]:
    devices = []
    try:
        pynvml.nvmlInit()
        numbers = range(pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError as error:
        if error.value not in _NO_DRIVER:
            log.warning("cannot look for GPUs", cause=str(error))
        return []
    for number in numbers:
        try:
            handle, is_split = pynvml.nvmlDeviceGetHandleByIndex(number), False
            uuid, model, memory_bytes = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), 0
        except pynvml.NVMLError as error:
            log.warning("cannot use a GPU", number=number, cause=str(error))
            continue
        with suppress(pynvml.NVMLError):  # Some GPUs share the machine's memory, and most have no MIG.
            memory_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).total
            is_split = pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
        devices.append(Device(number, uuid, model, memory_bytes, is_split))
    return devices


class GpuWatch:
    """Polls NVML in its own thread, because a faulty driver may never answer.

    `devices` has an entry for each of the node's GPUs, which is None if NVML does not know the GPU. `readings` and
    `faults` are keyed by position in `devices`.
    """

    def __init__(self, devices: Sequence[Device | None] = ()) -> None:
        self.devices = devices
        self.readings: dict[int, Reading] = {}
        self.faults: dict[int, str] = {}
        self._handles: dict[str, Any] = {}  # By UUID.
        # Consecutive errors. Some drivers report a lost device only as an unknown error.
        self._unknown_errors = Counter[int]()
        self._xids: dict[int | None, str] = {}  # By handle. These faults last until the agent restarts.
        self._read_s = math.inf

    def start(self) -> None:
        if any(self.devices):
            events = None
            with suppress(pynvml.NVMLError):
                events = pynvml.nvmlEventSetCreate()
            self._read(events)
            threading.Thread(target=self._read_for_ever, args=(events,), daemon=True).start()

    @property
    def is_hung(self) -> bool:
        return time.monotonic() - self._read_s > _HUNG_AFTER_S

    def notes(self) -> list[str]:
        return [
            f"GPU {each.number} gets no work: {why}" for at, why in self.faults.items() if (each := self.devices[at])
        ]

    def use_of(self, positions: Sequence[int], run: int | None = None) -> GpuUse | None:
        """The total use of these GPUs. With `run`, only the use by that run's processes, as needed for a shared GPU."""
        readings = list(filter(None, map(self.readings.get, positions)))
        uses = [each.whole if run is None else each.by_run.get(run, GpuUse()) for each in readings]
        return GpuUse(*map(sum, zip(*uses, strict=True))) if uses else None

    def _find_handles(self, events: Any) -> None:
        """Looks devices up by number, because a lookup by UUID fails for all devices once any device is lost."""
        with suppress(pynvml.NVMLError):
            for number in range(pynvml.nvmlDeviceGetCount()):
                with suppress(pynvml.NVMLError):
                    handle = pynvml.nvmlDeviceGetHandleByIndex(number)
                    if (uuid := pynvml.nvmlDeviceGetUUID(handle)) not in self._handles:
                        self._handles[uuid] = handle
                        if events:
                            pynvml.nvmlDeviceRegisterEvents(handle, pynvml.nvmlEventTypeXidCriticalError, events)

    def _read_for_ever(self, events: Any) -> None:
        while True:
            time.sleep(_READ_EVERY_S)
            self._read(events)

    def _read(self, events: Any) -> None:
        if any(each and each.uuid not in self._handles for each in self.devices):
            self._find_handles(events)
        with suppress(pynvml.NVMLError):  # The wait times out when no events are left.
            for _ in range(1000 if events else 0):
                event = pynvml.nvmlEventSetWait(events, 0)
                if cause := _FATAL_XIDS.get(event.eventData):
                    self._xids[_address(event.device)] = f"{cause} (Xid {event.eventData})"
        readings, faults = {}, {}
        for position, device in ((at, each) for at, each in enumerate(self.devices) if each):
            if (handle := self._handles.get(device.uuid)) is None:
                faults[position] = "it has vanished"
                continue
            try:
                readings[position] = _reading_of(handle)
                self._unknown_errors[position] = 0
            except pynvml.NVMLError as error:
                self._unknown_errors[position] += error.value == pynvml.NVML_ERROR_UNKNOWN
                if error.value in _GONE or self._unknown_errors[position] >= _MOST_UNKNOWN_ERRORS:
                    faults[position] = f"it has vanished or needs a reset ({error})"
            if cause := self._xids.get(_address(handle)):
                faults[position] = cause
        self.readings, self.faults, self._read_s = readings, faults, time.monotonic()


def _address(handle: Any) -> int | None:
    """Identifies a device by its handle's address, because a lost device does not even report its UUID."""
    return ctypes.cast(handle, ctypes.c_void_p).value


def _reading_of(handle: Any) -> Reading:
    milli, memory = Counter[int](), Counter[int]()
    whole = GpuUse(10 * pynvml.nvmlDeviceGetUtilizationRates(handle).gpu, pynvml.nvmlDeviceGetMemoryInfo(handle).used)
    with suppress(pynvml.NVMLError):  # Not every device reports per-process use.
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
            memory[process.pid] = process.usedGpuMemory or 0
        since_us = int((time.time() - 2 * _READ_EVERY_S) * 1e6)
        for sample in pynvml.nvmlDeviceGetProcessUtilization(handle, since_us) if memory else ():
            milli[sample.pid] = 10 * sample.smUtil
    by_run: dict[int, GpuUse] = {}
    for pid, used in memory.items():
        if mark := mark_on(pid):
            before = by_run.get(mark.run, GpuUse())
            by_run[mark.run] = GpuUse(before.milli + milli[pid], before.memory_bytes + used)
    return Reading(whole, by_run)
