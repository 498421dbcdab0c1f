"""Blocking calls from asyncio.

Each call gets a thread. In a pool, a kill could queue behind the very waits that
it is meant to end.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

T = TypeVar("T")


def _spawn(work: Callable[[], T]) -> "asyncio.Future[T]":
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def main() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=main, name="sbxfs", daemon=True).start()
    return asyncio.wrap_future(outcome)


async def _outlast(future: "asyncio.Future[T]") -> None:
    while not future.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([future])


async def call(
    work: Callable[[], T],
    *,
    interrupt: Callable[[], object] | None = None,
    undo: Callable[[T], object] | None = None,
) -> T:
    """Nothing goes on unseen after a cancellation, which waits for `work` to end.

    `interrupt` makes it end sooner, and `undo` disposes of what it has made.
    """
    future = _spawn(work)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        if interrupt:
            await _finish(interrupt)
        await _outlast(future)
        if not future.exception() and undo:
            await _finish(partial(undo, future.result()))
        raise
    return future.result()


async def _finish(work: Callable[[], object]) -> None:
    future = _spawn(work)
    await _outlast(future)
    future.result()


async def call_stoppable(work: Callable[[int], T]) -> T:
    """`work` gets a descriptor that becomes readable if the task is cancelled."""
    stop, waker = os.pipe()
    try:
        return await call(lambda: work(stop), interrupt=lambda: os.write(waker, b"."))
    finally:
        os.close(stop)
        os.close(waker)
