"""Starts an agent: measures the machine, adopts what is running there, and joins."""

import asyncio
import os
import platform
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import structlog

from constellation.agent.agent import Agent
from constellation.agent.cgroups import take_root
from constellation.agent.host import Host
from constellation.agent.link import Links
from constellation.agent.store import Store, erase
from orbit_api.errors import NameTaken, OrbitError, Retired
from orbit_api.frozen import Labels
from orbit_api.model.node import Node
from orbit_api.rules.resources import CPU, MEMORY, STORAGE, Resources
from orbit_api.transport.grpc_server import stop_signals
from orbit_api.transport.tls.certs import Certs

_TURN_S = 0.05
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


async def serve(
    node: Node, addresses: Sequence[str], certs: Certs | None, data_dir: Path, host: Host, *, stop_on_exit: bool
) -> None:
    """Runs until SIGTERM or Ctrl-C, which by default leave the capsules running, or until its node is deleted."""
    with stop_signals() as stop, closing(Store(data_dir, node.name)) as store:
        if host.cgroup_root:
            take_root(Path(host.cgroup_root))
        else:
            log.warning("no --cgroup-root: CPU is not capped, and a watchdog enforces memory limits")
        loop = asyncio.get_running_loop()
        agent = Agent(replace(node, agent=store.agent_id), store, host, loop.time())
        log.info("started", name=node.name, allocatable=str(node.allocatable), user=host.user, data_dir=str(data_dir))
        try:
            await _work(agent, Links(addresses, certs, agent, store), store, stop)
        except Retired:
            log.info("the node was deleted; stopping its capsules")
            await _give_up_all(agent, store)
        except NameTaken as error:
            await _give_up_all(agent, store)
            raise OrbitError(
                f"{error}; choose another --name or, if that was this machine, give its --data-dir"
            ) from None
        while stop_on_exit and agent.halt():  # noqa: ASYNC110 (the keepers are other processes)
            await asyncio.sleep(_TURN_S)
    log.info("stopped", capsules_left_running=not stop_on_exit and not agent.is_idle)


async def _work(agent: Agent, links: Links, store: Store, stop: asyncio.Event) -> None:
    async def take_turns() -> None:
        while True:
            if agent.turn(asyncio.get_running_loop().time()):
                links.tell_news()
            await asyncio.sleep(_TURN_S)

    async def erase_discarded() -> None:
        while True:
            store.check_present()
            await asyncio.to_thread(erase, store.discarded())
            await asyncio.sleep(_ERASE_EVERY_S)

    try:
        async with asyncio.TaskGroup() as group:
            linking = [work for link in links.each for work in (link.report(), link.follow())]
            tasks = list(map(group.create_task, (take_turns(), erase_discarded(), links.sample(), *linking)))
            await stop.wait()
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        for link in links.each:
            await link.close()


async def _give_up_all(agent: Agent, store: Store) -> None:
    agent.obey([])
    while not agent.is_idle:
        agent.turn(asyncio.get_running_loop().time())
        await asyncio.sleep(_TURN_S)
    for folder in list(store.folders()):
        store.discard(folder)
    erase(store.discarded())
