"""Threads that take plain locks in one order, and so can never deadlock."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

locks = [threading.Lock() for _ in range(3)]
pool = ThreadPoolExecutor(2)


def take(first):
    with locks[first]:
        time.sleep(0.0001)
        if first + 1 == len(locks):
            raise KeyError(first)
        take(first + 1)


def work(first):
    while True:
        pool.submit(take, first).exception()
        with contextlib.suppress(KeyError):
            take(first)


for number in range(6):
    threading.Thread(target=work, args=[number % len(locks)]).start()
print("ready", flush=True)
threading.Event().wait()
