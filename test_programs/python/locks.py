"""Each thread is named for the way in which it waits. Only `first` and `second` wait for each other."""

import _imp
import importlib.util
import queue
import sys
import threading
import time

left, right, plain, passed_on = threading.RLock(), threading.RLock(), threading.Lock(), threading.Lock()
both_hold, is_importing, holds_import_lock = threading.Barrier(2), threading.Event(), threading.Event()
never = threading.Event()


class SlowModule:
    def find_spec(self, name, *_):
        return importlib.util.spec_from_loader(name, self) if name == "slow" else None

    def create_module(self, _spec):
        return None

    def exec_module(self, _module):
        is_importing.set()
        never.wait()


def take(one, other):
    with one:
        both_hold.wait()
        with other:
            pass


def take_twice(lock):
    """No deadlock: any thread may release a plain lock."""
    lock.acquire()
    lock.acquire()


def hold_import_lock():
    _imp.acquire_lock()
    holds_import_lock.set()
    never.wait()


def start(name, function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=name)
    thread.start()
    return thread


sys.meta_path.insert(0, SlowModule())
first = start("first", take, left, right)
start("second", take, right, left)
plain.acquire()
start("plain", plain.acquire)
start("twice", take_twice, passed_on)
start("idle", queue.Queue().get)
start("joiner", first.join)
start("patient joiner", first.join, 1000)
start("importer", __import__, "slow")
is_importing.wait()
start("late importer", __import__, "slow")
while not importlib._bootstrap._module_locks["slow"]().waiters:
    time.sleep(0.01)
start("finder", hold_import_lock)
holds_import_lock.wait()
start("late finder", _imp.acquire_lock)
start("patient", left.acquire, True, 1000)
print("ready", flush=True)
