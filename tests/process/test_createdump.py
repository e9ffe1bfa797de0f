"""The cores that .NET's createdump writes."""

import ctypes
import os
import signal

import pytest

from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from tests.support import dotnet, subject
from tests.support.subjects import Core


def placement(target):
    return {(module.path, module.start, module.bias, module.build_id) for module in target.modules}


@pytest.mark.parametrize("version", [dotnet.OLDEST, dotnet.NEWEST])
@pytest.mark.needs_runtime
def test_every_kind_agrees_with_the_live_process(version):
    with dotnet.running(dotnet.launch("Threads", "3", "5", version=version)) as process:
        source = ProcessSource(process.pid)
        live = Target(source)
        with source.stopped():
            main, modules = live.thread(process.pid), placement(live)
            runtime = live.module_named("libcoreclr.so")
            text = runtime.bias + runtime.elf.section(".text").address
            code = live.memory.read(text, 1 << 20)
            library = live.module_named("libc.so.6")
            # The loader has filled these in, so the file does not have them.
            relocated = [
                each.bias + each.elf.section(".data.rel.ro").address for each in (runtime, library)
            ] + [library.exported("stdout")]
            words = [live.memory.u64(address) for address in relocated]
        for kind in dotnet.DUMP_KINDS:
            core = dotnet.createdump(process, kind, version)
            target = subject.open_core(core)
            thread = target.thread(process.pid)

            assert placement(target) == modules
            assert target.program.name == "dotnet"
            assert (thread.top.pc, thread.top.sp) == (main.top.pc, main.top.sp)
            assert thread.thread_pointer == main.thread_pointer
            assert target.memory.read(text, len(code)) == code
            for address, word in zip(relocated, words, strict=True):
                assert not target.memory.readable(address) or target.memory.u64(address) == word
            assert all(module.elf for module in target.modules)
            assert target.problems() == []
            core.path.unlink()


@pytest.mark.parametrize("version", [dotnet.OLDEST, dotnet.NEWEST])
@pytest.mark.needs_runtime
def test_the_crashed_thread_comes_first(tmp_path, version):
    path = tmp_path / "core"
    env = {"DOTNET_DbgEnableMiniDump": 1, "DOTNET_DbgMiniDumpType": 1, "DOTNET_DbgMiniDumpName": path}
    with dotnet.running(dotnet.launch("Threads", "3", "5", version=version, env=env)) as process:
        victim = max(map(int, os.listdir(f"/proc/{process.pid}/task")))
        assert ctypes.CDLL(None).tgkill(process.pid, victim, signal.SIGSEGV) == 0
        process.wait_for_line("[createdump] Dump successfully written", timeout=30)
    target = subject.open_core(Core(path))
    first, *others = map(target.thread, target.thread_ids())

    assert (first.tid, first.signal) == (victim, signal.SIGSEGV)
    assert not any(thread.signal for thread in others)
