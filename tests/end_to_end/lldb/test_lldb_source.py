"""The plugin reads a live process as LLDB itself does, also where it takes a shortcut."""

import platform
import re

import pytest

from tests.support import differential_programs, python
from tests.support.frontends import LLDB18, LLDB19, LLDB22

LLDBS = [LLDB22, *(pytest.param(each, marks=pytest.mark.exhaustive) for each in (LLDB19, LLDB18))]
IMPORT = "script from mixbt.adapters.lldb import source"


@pytest.mark.parametrize("lldb", LLDBS)
def test_code_is_read_without_its_breakpoints(lldb):
    """Two pages of the C library have one each. Its other pages are still those of the file."""
    compare = (
        "script ours = source.Process(lldb.process); _ = ours.mappings(); "
        "text = lldb.target.module['libc.so.6'].FindSection('.text'); "
        "start = text.GetLoadAddress(lldb.target); "
        "print([at for at in range(start, start + text.size, 4096) "
        "if ours.read(at, 4096) != lldb.process.ReadMemory(at, 4096, lldb.SBError())], flush=True)"
    )
    launch = differential_programs.launch("plain")
    outputs = lldb.run_each(launch, "b fflush", "b qsort", IMPORT, compare, before=["b inner"])

    assert all("where = libc.so.6" in each for each in outputs[:2])
    assert outputs[-1] == "[]\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors have no such shortcut")
@pytest.mark.parametrize("lldb", LLDBS)
def test_one_request_gives_each_threads_registers(lldb):
    facts = "script facts = lambda it: (it.top.pc, it.top.registers, it._replace(top=None))"
    compare = (
        "script print({facts(source.read_thread_at_once(each)) "
        "== facts(source.read_thread(each, source.X86_64)) "
        "for each in lldb.process}, flush=True)"
    )
    commands = ("register write r11 1234", "mixbt off", IMPORT, facts, compare)

    assert lldb.run_each(differential_programs.launch("jni"), *commands, before=["b inner"])[-1] == "{True}\n"


@pytest.mark.parametrize("lldb", LLDBS)
def test_stacks_follow_a_fork_and_an_exec(lldb):
    settings = ("process.follow-fork-mode child", "process.stop-on-exec false", "disable-aslr false")
    before = [*(f"settings set target.{each}" for each in settings), "b parked"]
    outputs = lldb.run_each(python.launch(12, "replaced.py"), *["bt", "continue"] * 2, "bt", before=before)

    assert re.findall(r'\[python\] report \(who="(.*)"\)', "".join(outputs)) == [
        "parent",
        "child",
        "new program",
    ]
    assert "mixbt:" not in "".join(outputs)
