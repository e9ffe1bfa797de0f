"""Stopping real processes, and letting them go."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from mixbt.model.errors import TargetError
from mixbt.process.sources.live import source as process_module
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.sources.live.tasks import list_threads, thread_state
from mixbt.process.target import Target
from tests.support import processes, programs, subject, tools

HOLD = """
import sys, time
from mixbt.process.sources.live.source import ProcessSource
with ProcessSource(int(sys.argv[1])).stopped():
    print("ready", flush=True)
    time.sleep(100)
"""


def restless(mode):
    return processes.running([programs.compile_program("target/restless.c"), mode])


def states(pid):
    return {thread_state(pid, tid) for tid in list_threads(pid)}


def wait_for_states(pid, wanted):
    deadline = time.monotonic() + 20
    while states(pid) != wanted and time.monotonic() < deadline:
        time.sleep(0.01)
    assert states(pid) == wanted


def is_traced(pid):
    for status in Path(f"/proc/{pid}/task").glob("*/status"):
        with suppress(OSError):
            if "TracerPid:\t0\n" not in status.read_text():
                return True
    return False


def send_line(process):
    process.popen.stdin.write(b"\n")
    process.popen.stdin.flush()


def refusal(pid):
    with pytest.raises(TargetError) as caught, ProcessSource(pid).stopped():
        pass
    return str(caught.value)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_live_process(compiler):
    with processes.running([subject.install(compiler=compiler), "wait"]) as process:
        source, known = ProcessSource(process.pid), subject.facts(process.output)
        target = Target(source)
        subject.check_modules(target, known)
        with source.stopped():
            assert states(process.pid) == {"t"}
            subject.check_threads(target, known)
            assert [target.thread(tid).name for tid in target.thread_ids()] == ["subject", *["wörker) 1"] * 2]
        assert not is_traced(process.pid)
        assert source.stopped_seconds > 0
        assert not any(map(target.memory.readable, (0, 1 << 63, (1 << 64) - 1)))
        assert ProcessSource(target.thread_ids()[1]).pid == process.pid
        wait_for_states(process.pid, {"S"})


def test_caches_last_for_one_stop_and_modules_for_the_process():
    with restless("churn") as process:
        target = Target(ProcessSource(process.pid))
        modules, mappings, cache = list(target.modules), target.mappings, target.stop_cache()
        cache[1] = target.memory.u8(target.program.start)
        target.resumed()
        assert cache == target.memory.blocks == {}
        assert target.mappings is not mappings
        target.modules_changed()
        assert list(target.modules) == modules


def test_no_signal_is_lost():
    with restless("signals") as process:
        source = ProcessSource(process.pid)
        for _ in range(300):
            with source.stopped():
                assert len(source.thread_ids()) == 3
        send_line(process)
        _, sent, received = process.wait_for_line("counts").split()
    assert int(sent) == int(received) > 0


def test_threads_that_come_and_go():
    with restless("churn") as process:
        source = ProcessSource(process.pid)
        for _ in range(50):
            with source.stopped():
                alive = {
                    tid for tid in list_threads(process.pid) if thread_state(process.pid, tid) not in "ZX"
                }
                assert alive == set(source.thread_ids())
            assert not is_traced(process.pid)
        assert process.popen.poll() is None


def test_a_process_that_keeps_calling_exec():
    errors = set()
    with restless("exec") as process:
        for _ in range(60):
            try:
                with ProcessSource(process.pid).stopped():
                    pass
            except TargetError as error:
                errors.add(str(error).removeprefix(f"process {process.pid} "))
            assert not is_traced(process.pid)
        assert process.popen.poll() is None
    # For an instant of an exec, the kernel lists no living thread.
    assert errors <= {"has just started another program; attach to it again", "has ended"}


def test_a_main_thread_that_has_ended():
    with restless("leaderless") as process:
        wait_for_states(process.pid, {"Z", "S"})
        source = ProcessSource(process.pid)
        target = Target(source)
        with source.stopped():
            tops = [target.thread(tid).top for tid in target.thread_ids()]
        assert [target.module_at(top.pc).name for top in tops] == ["libc.so.6"] * 2
        assert target.program.name == "restless"


def test_a_thread_in_uninterruptible_sleep():
    with restless("blocked") as process:
        wait_for_states(process.pid, {"S", "D"})
        source = ProcessSource(process.pid)
        target = Target(source)
        with source.stopped():
            _, blocked = target.thread_ids()
            assert 0 < target.thread(blocked).top.pc - target.exported("vfork") < 64
        assert target.problems()[0].startswith(f"thread {blocked} is blocked in the kernel")
        assert not is_traced(process.pid)
        send_line(process)
        process.wait_for_line("unblocked", timeout=20)


def test_a_stopped_process_stays_stopped():
    with restless("idle") as process:
        os.kill(process.pid, signal.SIGSTOP)
        wait_for_states(process.pid, {"T"})
        source = ProcessSource(process.pid)
        with source.stopped():
            assert all(map(source.thread, list_threads(process.pid)))
        wait_for_states(process.pid, {"T"})
        os.kill(process.pid, signal.SIGCONT)
        wait_for_states(process.pid, {"S"})


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_error_lets_the_process_go(error):
    with restless("idle") as process:
        with pytest.raises(error), ProcessSource(process.pid).stopped():
            raise error
        assert not is_traced(process.pid)
        wait_for_states(process.pid, {"S"})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_second_tracer_is_refused_until_the_first_dies(number):
    with restless("idle") as process, processes.running([sys.executable, "-c", HOLD, process.pid]) as holder:
        assert f"already traced by process {holder.pid} (python" in refusal(process.pid)
        os.kill(holder.pid, number)
        holder.popen.wait(20)
        wait_for_states(process.pid, {"S"})


def test_a_process_that_is_gone():
    with restless("idle") as process:
        source = ProcessSource(process.pid)
        os.kill(process.pid, signal.SIGKILL)
        wait_for_states(process.pid, {"Z"})
        assert refusal(process.pid) == f"process {process.pid} has ended"
    assert refusal(process.pid) == f"there is no process {process.pid}"
    with pytest.raises(TargetError, match="has ended"), source.stopped():
        pass
    assert refusal(os.getpid()) == f"process {os.getpid()} is mixbt itself"


def test_a_32_bit_process(tmp_path):
    (tmp_path / "spin.c").write_text("void _start(void) { for (;;); }")
    exe = programs.compile_program(tmp_path / "spin.c", flags=["-m32", "-nostdlib", "-static"])
    try:
        with processes.running([exe], ready=None) as process:
            assert refusal(process.pid).startswith(f"process {process.pid} is a 32-bit 386 process;")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")


@pytest.mark.parametrize(
    ("scope", "user", "owner", "capabilities", "advice"),
    [
        ("1", 1000, 1000, 0, "ptrace_scope is 1; run mixbt as root"),
        ("3", 0, 0, 1 << 19, "ptrace_scope is 3"),
        ("0", 1000, 33, 0, "it belongs to user 33"),
        ("1", 0, 33, 0, "--cap-add=SYS_PTRACE"),
        ("0", 1000, 1000, 0, "not dumpable"),
        ("0", 0, 0, 1 << 19, "seccomp"),
    ],
)
def test_the_advice_for_each_refusal(monkeypatch, scope, user, owner, capabilities, advice):
    files = {
        "/proc/sys/kernel/yama/ptrace_scope": f"{scope}\n",
        "/proc/0/status": f"TracerPid:\t0\nUid:\t{owner}\t{owner}\n",
        f"/proc/{os.getpid()}/status": f"Uid:\t{user}\t{user}\nCapEff:\t{capabilities:016x}\n",
    }
    monkeypatch.setattr(process_module, "_read", lambda path: files[path].encode())

    assert advice in process_module.explain_refusal(0, 0)


def test_root_without_the_capability():
    if os.geteuid():
        pytest.skip("only root can start a process as another user")
    setpriv = tools.program("setpriv")
    with processes.running([setpriv, "--reuid=65534", "sh", "-c", "echo ready; exec sleep 100"]) as process:
        argv = [setpriv, "--bounding-set=-sys_ptrace", sys.executable, "-m", "mixbt", "pid", process.pid]
        status, output = processes.run(argv, check=False)
    assert status == 1
    assert output.startswith(f"mixbt: cannot attach to process {process.pid}: ")
    assert "--cap-add=SYS_PTRACE" in output
