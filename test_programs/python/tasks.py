"""Leaves tasks of asyncio suspended, and prints the chain of each as Python itself follows it."""

import asyncio
import contextlib
import ctypes
import gc
import json
import sys

library = ctypes.CDLL(sys.argv[1])


async def fetch(number):
    await asyncio.Event().wait()


async def handle(number):
    with contextlib.nullcontext():
        await fetch(number)


class Reply:
    def __await__(self):
        yield from fetch(7).__await__()


async def through_awaitable():
    await Reply()


async def rows():
    yield await fetch(8)


async def through_generator():
    async for _ in rows():
        pass


async def finished():
    return fetch(9)


async def unstarted():
    pass


def chain(awaited):
    """A wrapper has no attribute for what it wraps, but tells the collector."""
    for prefix, link in (("cr", "await"), ("gi", "yieldfrom"), ("ag", "await")):
        if frame := getattr(awaited, f"{prefix}_frame", None):
            return [*chain(getattr(awaited, f"{prefix}_{link}")), [frame.f_code.co_name, frame.f_lineno]]
    is_wrapper = type(awaited).__name__ in ("coroutine_wrapper", "async_generator_asend")
    return chain(gc.get_referents(awaited)[0]) if is_wrapper else []


async def main():
    calls = (handle(1), handle(1), through_awaitable(), through_generator(), finished())
    tasks = [*map(asyncio.create_task, calls), asyncio.tasks._PyTask(handle(2))]
    await asyncio.sleep(0)
    tasks.append(asyncio.create_task(unstarted()))
    others = [task for task in tasks if not task.done()]
    print(json.dumps([[task._fut_waiter is not None, chain(task.get_coro())] for task in others]), flush=True)
    library.ready_and_park()


asyncio.run(main())
