"""One temporary folder for a whole run, so that programs and cores are made once for all pytest workers."""

import atexit
import fcntl
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

# Workers inherit the folder through the environment; the process that made it removes it.
SCRATCH_VARIABLE = "MIXBT_TEST_SCRATCH"


def root():
    if SCRATCH_VARIABLE not in os.environ:
        # Cores are large, and /tmp is often held in memory.
        parent = os.environ.get("TMPDIR") or "/var/tmp"
        os.environ[SCRATCH_VARIABLE] = tempfile.mkdtemp(prefix="mixbt-tests-", dir=parent)
        atexit.register(shutil.rmtree, os.environ[SCRATCH_VARIABLE], ignore_errors=True)
    return Path(os.environ[SCRATCH_VARIABLE])


def new_folder(label):
    return Path(tempfile.mkdtemp(prefix=f"{label}-", dir=root()))


def once(label, fill, key=()):
    """Return the folder that `fill(folder)` filled, calling it only once for each label and `repr(key)`."""
    folder = root() / f"{label}-{hashlib.sha256(repr(key).encode()).hexdigest()[:10]}"
    with open(f"{folder}.state", "a") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        if os.fstat(state.fileno()).st_size == 0:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            state.write("filled")
    return folder
