"""Holds objects of C types in a frame, prints how each should show, and waits."""

import asyncio
import ctypes
import datetime
import decimal
import importlib.util
import json
import queue
import sys

library = ctypes.CDLL(sys.argv[1])


class Shop:
    def open(self):
        yield


class function:  # noqa: N801
    pass


class Zone(datetime.tzinfo):
    pass


def hold(**values):
    library.ready_and_park()


shop, zone, behind = Shop(), Zone(), datetime.timezone(-datetime.timedelta(hours=3, minutes=30))
opening, future, jobs = shop.open(), asyncio.new_event_loop().create_future(), queue.SimpleQueue()
for job in range(20):
    jobs.put(job)
    if job > 2:
        jobs.get()
spelled = [
    datetime.date(2024, 2, 29),
    datetime.datetime(2024, 2, 29, 23, 59, 58, 654321),
    datetime.datetime(1, 1, 2, tzinfo=behind),
    datetime.time(4, 5, 6, 70000, behind),
    datetime.timedelta(-2, 5, 7),
    *map(decimal.Decimal, ("0", "-1.50", "1E+30", "10000000000000000000000.01", "-Infinity", "NaN", "sNaN7")),
]
shown = [(each, f"{type(each).__module__}.{type(each).__name__} {each}") for each in spelled]
shown += [
    (datetime.time(1, tzinfo=zone), f"datetime.time 01:00:00 in Zone@{id(zone):#x}"),
    (Shop.open, f"function Shop.open at {id(Shop.open):#x}"),
    (shop.open, f"method Shop.open of Shop@{id(shop):#x}"),
    (opening, f"generator Shop.open at {id(opening):#x}"),
    (len, f"builtin_function_or_method len at {id(len):#x}"),
    (function(), "function {}"),
    (future, f"_asyncio.Future@{id(future):#x}"),
    (jobs, "_queue.SimpleQueue (3) {17, 18, 19}"),
]
if importlib.util.find_spec("numpy"):
    import numpy as np

    grid = np.zeros((2, 3), np.float32).T
    shown.append((grid, f"numpy.ndarray float32 (3, 2) at {id(grid):#x}"))
print(json.dumps([text for _, text in shown]), flush=True)
hold(**{f"value{index}": value for index, (value, _) in enumerate(shown)})
