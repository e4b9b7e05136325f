"""Asyncio helpers that never leave work half done: cancelling the work also waits for it."""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Runs `work` in a thread. If cancelled, it still waits, so that no caller deletes files that the thread uses."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    await outlasting([running])
    return running.result()


async def cancelled(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Cancels the tasks and waits for them to end, so that none can start a process afterwards."""
    for task in tasks:
        task.cancel()
    await outlasting(tasks)


async def outlasting(work: Collection[asyncio.Future[Any]]) -> None:
    """Waits for all of the futures. Any cancellation is raised only after they are done."""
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
