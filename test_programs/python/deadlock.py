"""One thread holds a mutex and wants the GIL. The other holds the GIL and wants the mutex."""

import ctypes
import sys
import threading
import time

library, keeping_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
callback = ctypes.CFUNCTYPE(None)(print)
threading.Thread(target=library.call_back_with_ledger, args=[callback]).start()
while not library.parked():
    time.sleep(0.01)
keeping_gil.lock_ledger()
