"""Starts an agent: measures the machine, adopts what is running there, and joins."""

import asyncio
import os
import platform
import socket
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import psutil
import structlog

from constellation.agent.agent import Agent, Errands
from constellation.agent.answers import Answers
from constellation.agent.cache import Cache
from constellation.agent.cgroups import take_root
from constellation.agent.checks import Checks, Commands
from constellation.agent.gateway import Gateway
from constellation.agent.gpus import Device, GpuWatch
from constellation.agent.host import Host
from constellation.agent.launcher import Launcher
from constellation.agent.leader import Leader
from constellation.agent.link import Links
from constellation.agent.marks import are_marks_scarce
from constellation.agent.own_steps import OwnSteps
from constellation.agent.preparation import Preparer
from constellation.agent.registry import Registries
from constellation.agent.results import deliver
from constellation.agent.store import Store, erase
from orbit_api.model.node import Node
from orbit_api.net.grpc_server import stop_signals
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.address import host_of
from orbit_api.primitives.errors import NameTaken, OrbitError, Retired
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.version import VERSION
from orbit_api.rules.constraints import Ability
from orbit_api.rules.resources import CPU, MEMORY, STORAGE, Resources

_TURN_S = 0.1
_AWAIT_FIRST_CHECK_S = 1.0
_BELL_BYTES = 65536
_ERASE_EVERY_S = 1.0
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

log = structlog.get_logger()


def measure_machine(work_dir: Path) -> tuple[Resources, Labels]:
    capacity = {
        CPU: len(os.sched_getaffinity(0)) * 1000,
        MEMORY: psutil.virtual_memory().total,
        STORAGE: psutil.disk_usage(str(work_dir)).total,
    }
    return Resources(capacity), Labels(
        {"kubernetes.io/arch": _ARCHITECTURES.get(platform.machine(), platform.machine())}
    )


def address_towards(constellation: str) -> str:
    """This machine's address on its route to the Constellation, or "" if there is no route. No packet is sent."""
    with suppress(OSError):
        family, _, _, _, target = socket.getaddrinfo(host_of(constellation).strip("[]"), 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(target)
            return str(probe.getsockname()[0])
    return ""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The agent's own settings. `skopeo` is that program's path, on a node that runs images."""

    addresses: Sequence[str]
    certs: Certs | None
    data_dir: Path
    stop_on_exit: bool
    cache_bytes: int
    skopeo: str = ""
    insecure_registries: Sequence[str] = ()
    commands: Commands = field(default_factory=Commands)
    gpus: Sequence[Device | None] = ()


async def serve(node: Node, host: Host, settings: Settings) -> None:
    """Runs until SIGTERM or Ctrl-C, which by default leave the capsules running, or until its node is deleted."""
    data_dir, stop_on_exit = settings.data_dir, settings.stop_on_exit
    with stop_signals() as stop, closing(Store(data_dir, node.name)) as store, ExitStack() as stack:
        if host.cgroup_root:
            take_root(Path(host.cgroup_root))
        else:
            log.warning("no --cgroup-root: CPU is not capped, and a watchdog enforces memory limits")
        if not host.may_reach_work_dir():
            log.warning("Payloads cannot name their own files by a full path, as their user cannot reach --work-dir")
        if are_marks_scarce():
            log.warning("one capsule's processes may be killed as another's: lift the limit on file locks (ulimit -x)")
        leader, cache = Leader(), Cache(store.directory / "cache", settings.cache_bytes)
        errands = _errands(node.name, host, settings, leader, cache)
        stack.callback(errands.launcher.close)
        abilities = (
            *[Ability.IMAGES] * bool(host.runc),
            *[Ability.IGNORES_IMAGES] * host.ignores_images,
            *[Ability.ACCOUNTS] * host.user_accounts,
        )
        abilities += (Ability.SHARED_ACCOUNT,) * bool(os.geteuid())
        node = replace(
            node, agent=store.agent_id, abilities=abilities, agent_version=VERSION, account=host.usual_account
        )
        (gpus := GpuWatch(settings.gpus)).start()
        stack.callback(asyncio.create_task(errands.checks.check_health()).cancel)
        with suppress(TimeoutError):  # So that a healthy node is not out of use for a moment.
            await asyncio.wait_for(errands.checks.has_checked.wait(), _AWAIT_FIRST_CHECK_S)
        agent = Agent(node, store, host, errands, gpus, asyncio.get_running_loop().time())
        cache.in_use = agent.cached
        log.info("started", name=node.name, allocatable=str(node.allocatable), user=host.user, data_dir=str(data_dir))
        answers = Answers(agent, host)
        errands.gateway.answer_here = OwnSteps(agent, answers).answer
        links = Links(settings.addresses, settings.certs, agent, store, answers, leader)
        try:
            if agent.has_allocations:
                await errands.gateway.open()
            await _work(links, cache, stop, stop_on_exit)
        except Retired:
            await _give_up_all(agent, store)
        except NameTaken as error:
            await _give_up_all(agent, store)
            raise OrbitError(
                f"{error}; choose another --name or, if that was this machine, give its --data-dir"
            ) from None
        finally:
            await errands.gateway.close(keeps_folder=agent.has_allocations)
    log.info("stopped", capsules_left_running=not stop_on_exit and not agent.is_idle)


def _errands(node: str, host: Host, settings: Settings, leader: Leader, cache: Cache) -> Errands:
    registries = None
    if settings.skopeo:
        registries = Registries(settings.skopeo, settings.insecure_registries, cache.most_bytes)
    gateway = Gateway(node, leader, settings.data_dir / "gateway", host.work_dir)
    preparer, checks = Preparer(node, host, leader, cache, registries, gateway), Checks(settings.commands, host)
    return Errands(Launcher(host), preparer, partial(deliver, node, leader), checks, gateway)


async def _take_turns(links: Links) -> None:
    """Runs a turn when orders arrive or a keeper rings. Also polls every run, because a dead keeper does not ring."""
    loop, bell, rung, look_at_all_s = asyncio.get_running_loop(), links.store.open_bell(), set[str](), 0.0

    def hear() -> None:
        rung.update(os.read(bell, _BELL_BYTES).decode().split())
        links.turn_due.set()

    loop.add_reader(bell, hear)
    try:
        while True:
            if looks_at_all := loop.time() >= look_at_all_s:
                look_at_all_s = loop.time() + _TURN_S
            if links.agent.turn(loop.time(), None if looks_at_all else rung):
                links.tell_news()
            rung.clear()
            links.turn_due.clear()
            timer = loop.call_at(look_at_all_s, links.turn_due.set)
            await links.turn_due.wait()
            timer.cancel()
    finally:
        loop.remove_reader(bell)
        os.close(bell)


async def _work(links: Links, cache: Cache, stop: asyncio.Event, stop_on_exit: bool) -> None:
    async def erase_discarded() -> None:
        while True:
            links.store.check_present()
            await asyncio.to_thread(erase, links.store.discarded())
            await cache.trim()
            await asyncio.sleep(_ERASE_EVERY_S)

    try:
        async with asyncio.TaskGroup() as group:
            linking = [work for link in links.each for work in (link.report(), link.follow())]
            tasks = list(map(group.create_task, (_take_turns(links), erase_discarded(), links.sample(), *linking)))
            await stop.wait()
            # Reporting continues meanwhile, so that capsules leave the endpoints before they stop.
            while stop_on_exit and links.agent.halt():  # noqa: ASYNC110 (the keepers are other processes)
                await asyncio.sleep(_TURN_S)
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        for link in links.each:
            await link.close()


async def _give_up_all(agent: Agent, store: Store) -> None:
    agent.is_alone = True
    agent.obey([])
    while not agent.is_idle:
        agent.turn(asyncio.get_running_loop().time())
        await asyncio.sleep(_TURN_S)
    for folder in list(store.folders()):
        store.discard(folder)
    erase(store.discarded())
