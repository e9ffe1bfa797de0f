"""What scripts do besides reading: comparing, copying, forking, and being interrupted."""

import copy
import os
import pickle
import signal
import sys

import pytest

import mixbt
from mixbt.process.sources.live import ptrace
from tests.support import album, cores, processes

WAITING = ["sh", "-c", "echo ready; read line"]
FORK = """
import os, sys, mixbt
with mixbt.attach(int(sys.argv[1])) as process:
    if not os.fork():
        sys.exit(0)
    print(os.wait()[1], len(process.threads()))
"""


@pytest.fixture
def process():
    with mixbt.open_core(cores.kernel_core(album.launch()).path, debug_directories=[]) as opened:
        yield opened


def album_frame(process):
    return next(frame for thread in process.threads() for frame in thread.frames() if "widths" in frame)


def test_threads_types_and_strings_compare(process):
    threads, frame = process.threads(), album_frame(process)
    path = frame["path"]

    assert threads == process.threads()
    assert len({*threads, *process.threads()}) == len(threads)
    assert {frame["page"].type, frame["page"].type, path.type} == {frame["page"].type, path.type}
    assert frame["page"].type != path.type
    assert sorted(["~", path, ""]) == ["", path, "~"]


def test_what_belongs_to_a_stop_refuses_to_be_pickled(process):
    thread, frame = process.threads()[0], album_frame(process)
    for each in process, thread, thread.snapshot(), frame, frame["page"], frame["path"], frame["path"].type:
        assert copy.copy(each) is each
        for duplicate in pickle.dumps, copy.deepcopy:
            with pytest.raises(TypeError, match="reads the target, so it cannot be pickled"):
                duplicate(each)


def test_findings_and_errors_can_leave_a_worker_process(process):
    (finding,) = process.findings()
    with pytest.raises(mixbt.TargetError) as caught:
        process.read(0, 1)

    found, error = pickle.loads(pickle.dumps((finding, caught.value)))

    assert (found.kind, found.summary, found.details) == (finding.kind, finding.summary, finding.details)
    assert (type(error), str(error), error.address) == (caught.type, str(caught.value), 0)


def test_a_stop_of_our_own_child_does_not_look_like_its_end():
    with processes.running(WAITING) as child, mixbt.attach(child.pid) as attached:
        assert child.popen.poll() is None
        assert repr(attached) == f"<LiveProcess {child.pid}>"
        with pytest.raises(mixbt.TargetError, match="this program has stopped it already"):
            mixbt.attach(child.pid).sample()


def test_a_forked_child_can_leave_the_with_block():
    with processes.running(WAITING) as child:
        assert processes.run([sys.executable, "-c", FORK, str(child.pid)]).output == "0 1\n"


def test_ctrl_c_while_the_process_is_being_let_go(monkeypatch):
    detach = ptrace._Tracer._detach

    def interrupt_and_detach(tracer, tid):
        os.kill(os.getpid(), signal.SIGINT)
        tracer._release.acquire(timeout=10)  # The second attempt to finish releases it.
        detach(tracer, tid)

    with processes.running(WAITING) as child:
        attached = mixbt.attach(child.pid)
        with monkeypatch.context() as patch:
            patch.setattr(ptrace._Tracer, "_detach", interrupt_and_detach)
            with pytest.raises(KeyboardInterrupt), attached:
                pass

        assert signal.SIGTSTP not in signal.pthread_sigmask(signal.SIG_BLOCK, ())
        assert len(attached.sample()) == 1
