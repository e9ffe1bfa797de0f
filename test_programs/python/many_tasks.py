"""Usage: many_tasks.py LIBRARY COUNT. So many tasks of asyncio wait for one event."""

import asyncio
import sys


async def fetch(event):
    await event.wait()


async def handle(event):
    await fetch(event)


async def main(count):
    event = asyncio.Event()
    tasks = [asyncio.create_task(handle(event)) for _ in range(count)]
    asyncio.get_running_loop().call_soon(lambda: print("ready", flush=True))
    await asyncio.wait(tasks)


asyncio.run(main(int(sys.argv[2])))
