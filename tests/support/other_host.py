"""Runs the command line in a Python that lacks what that of macOS or Windows lacks.

Usage: other_host.py PLATFORM ARGUMENT...
"""

import ctypes
import mmap
import os
import signal
import sys
import time

from mixbt.adapters.cli import main

NOT_ON_MACOS = {
    os: ["posix_fadvise", "POSIX_FADV_RANDOM", "O_TMPFILE", "O_PATH", "sched_getaffinity", "memfd_create"],
    time: ["CLOCK_BOOTTIME"],
}
NOT_ON_WINDOWS = {
    os: ["pread", "fork", "O_NONBLOCK", "O_CLOEXEC", "sysconf", "getuid", "geteuid", "uname"],
    mmap: ["PROT_READ", "MAP_PRIVATE", "MAP_SHARED"],
    signal: ["SIGPROF", "SIGPIPE", "SIGSTOP", "SIGKILL", "SIGBUS", "setitimer", "pthread_sigmask", "Signals"],
    time: ["clock_gettime"],
}
UNIX_MODULES = ("fcntl", "resource", "termios", "pwd", "grp", "pty")


def no_library(name, *_, **__):
    raise OSError(f"{name} is not on this system")


def refuse_proc(event, arguments):
    if event in ("open", "os.listdir") and str(arguments[0]).startswith("/proc"):
        raise FileNotFoundError(arguments[0])


def strict_decode(path):
    return path.decode("utf-8", "surrogatepass") if isinstance(path, bytes) else os.fspath(path)


if __name__ == "__main__":
    # The standard library has chosen its own ways by then.
    import shutil  # noqa: F401
    import tempfile

    tempfile._O_TMPFILE_WORKS = False
    platform = sys.argv.pop(1)
    for table in (NOT_ON_MACOS, NOT_ON_WINDOWS) if platform == "win32" else (NOT_ON_MACOS,):
        for module, names in table.items():
            for name in names:
                vars(module).pop(name, None)
    if platform == "win32":
        sys.modules.update(dict.fromkeys(UNIX_MODULES))
        os.fsdecode, os.pathsep = strict_decode, ";"
    sys.platform, ctypes.CDLL = platform, no_library
    sys.addaudithook(refuse_proc)
    sys.exit(main())
