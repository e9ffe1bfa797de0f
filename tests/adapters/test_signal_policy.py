"""Which signals pass, given what the kernel says of a real process."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from mixbt.adapters.common.signal_policy import Dispositions, Signal, is_runtimes_own, read_dispositions

PID, SI_USER, SI_TKILL, SEGV_MAPERR = 7, 0, -6, 1
EVERY = (1 << 64) - 1
HANDLES_ALL = Dispositions(PID, EVERY, 0)


class NullChecking:
    def __init__(self, name):
        self.name = name

    def expects_signal(self, number, frame, address):
        return address == 8


def session(name, library="/lib/libc.so.6"):
    runtime = NullChecking(name)
    target = SimpleNamespace(modules=[SimpleNamespace(path=library)])
    return SimpleNamespace(runtimes=[runtime], each_runtime=lambda: [runtime], refusals={}, target=target)


def test_dispositions_are_read_from_the_kernels_status_of_a_traced_process_only():
    status = Path("/proc/self/status").read_text()
    found = read_dispositions(status.replace("TracerPid:\t0", "TracerPid:\t1"))

    assert read_dispositions(status) is None
    assert found.own_pid == os.getpid()
    assert [found.caught >> signal.SIGINT - 1 & 1, found.ignored >> signal.SIGPIPE - 1 & 1] == [1, 1]
    assert not (found.caught | found.ignored) >> signal.SIGUSR2 - 1 & 1


@pytest.mark.parametrize(
    ("received", "dispositions", "passes"),
    [
        (Signal(signal.SIGSEGV, SEGV_MAPERR, 8, 0), HANDLES_ALL, True),
        (Signal(signal.SIGSEGV, SEGV_MAPERR, 1 << 40, 0), HANDLES_ALL, False),
        (Signal(signal.SIGSEGV, SEGV_MAPERR, 8, 0), Dispositions(PID, 0, EVERY), False),
        (Signal(signal.SIGSEGV, SI_TKILL, 8, PID), HANDLES_ALL, False),
        (Signal(signal.SIGPIPE, SI_USER, 0, PID), Dispositions(PID, 0, EVERY), True),
        (Signal(signal.SIGPIPE, SI_USER, 0, PID), Dispositions(PID, 0, 0), False),
        (Signal(signal.SIGUSR2, SI_TKILL, 0, PID), HANDLES_ALL, True),
        (Signal(signal.SIGUSR2, SI_USER, 0, PID + 1), HANDLES_ALL, False),
        (Signal(signal.SIGUSR1, SI_TKILL, 0, PID), HANDLES_ALL, False),
    ],
)
def test_a_signal_passes_only_if_it_is_the_runtimes_and_will_be_handled(received, dispositions, passes):
    assert is_runtimes_own(session("hotspot"), received, None, dispositions) is passes


@pytest.mark.parametrize(("library", "number"), [("/lib/libc.so.6", 34), ("/lib/ld-musl-x86_64.so.1", 35)])
def test_the_first_real_time_signal_is_that_of_the_c_library(library, number):
    def passes(each):
        return is_runtimes_own(session("clr", library), Signal(each, SI_TKILL, 0, PID), None, HANDLES_ALL)

    assert list(filter(passes, range(32, 65))) == [number]
