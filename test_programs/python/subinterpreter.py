"""Parks inside a subinterpreter, on another thread than the one that made it."""

import threading

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SCRIPT = """
import os, time
def inner():
    os.write(1, b"ready\\n"); time.sleep(1000)
inner()
"""


def outer():
    interpreters.run_string(made, SCRIPT)


made = interpreters.create()
thread = threading.Thread(target=outer)
thread.start()
thread.join()
