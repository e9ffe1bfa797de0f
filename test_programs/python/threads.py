"""Usage: threads.py LIBRARY COUNT DEPTH. Each thread waits in C under DEPTH Python frames."""

import ctypes
import sys
import threading
import time

library = ctypes.CDLL(sys.argv[1])
count, depth = map(int, sys.argv[2:])


def descend(left):
    return descend(left - 1) if left > 1 else library.park()


for _ in range(count):
    threading.Thread(target=descend, args=[depth]).start()
while library.parked() < count:
    time.sleep(0.01)
library.ready_and_park()
