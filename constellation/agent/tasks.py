"""Work beside the loop that is never left half done: whoever cancels it also waits for it."""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """If it is cancelled it still waits for the thread, so that no one deletes files under that."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    await outlasting([running])
    return running.result()


async def cancelled(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Returns once they have ended, so that none can start a process afterwards."""
    for task in tasks:
        task.cancel()
    await outlasting(tasks)


async def outlasting(work: Collection[asyncio.Future[Any]]) -> None:
    """Waits for all of it. If it is cancelled meanwhile, however often, it raises that only afterwards."""
    interruption = None
    while not all(each.done() for each in work):
        try:
            await asyncio.wait(work)
        except asyncio.CancelledError as error:
            interruption = error
    if interruption:
        raise interruption


def keep(tasks: set[asyncio.Task[None]], work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """Starts a task, which is in the set until it is done."""
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task
