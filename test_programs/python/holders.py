"""Each thread is named for its part in a wait for a plain lock or for a future."""

import threading
from concurrent.futures import ThreadPoolExecutor

left, right, own, lent, left_behind = (threading.Lock() for _ in range(5))
both_hold, is_lending, has_begun = threading.Barrier(2), threading.Event(), threading.Event()
ledger = threading.RLock()


def take(one, other):
    with one:
        for _ in range(1):
            try:
                both_hold.wait()
                enter(other)
            finally:
                pass


def enter(lock):
    with lock:
        pass


def enter_twice():
    with own, own:
        pass


def lend():
    with lent:
        is_lending.set()
        threading.Condition(lent).wait()


def leave():
    enter(left_behind)
    left_behind.acquire()
    enter(left_behind)


def post():
    has_begun.set()
    enter(ledger)


def await_posting():
    with ledger:
        future = ThreadPoolExecutor(1, "poster").submit(post)
        has_begun.wait()
        future.result()


def await_own_pool():
    starved.submit(print).result()


def start(name, function, *arguments):
    threading.Thread(target=function, args=arguments, name=name).start()


start("first", take, left, right)
start("second", take, right, left)
start("twice", enter_twice)
start("leaver", leave)
start("lender", lend)
is_lending.wait()
lent.acquire()
start("borrower", enter, lent)
start("awaiter", await_posting)
starved, idle = ThreadPoolExecutor(1, "starved"), ThreadPoolExecutor(1, "idle")
idle.submit(int).result()
starved.submit(await_own_pool)
print("ready", flush=True)
threading.Event().wait()
