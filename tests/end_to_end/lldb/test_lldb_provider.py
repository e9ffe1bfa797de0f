"""Where LLDB has frame providers, a thread's own frame list is what `bt` shows, for every runtime."""

import re

import pytest

from tests.support import ark, cores, dotnet, j9_captures, java
from tests.support.frontends import LLDB22

SUBJECTS = {
    "ark": lambda: ark.Capture("7.0-asm-callbacks").core(),
    "ark on aarch64": lambda: ark.Capture("3.2.0-asm-generators-aarch64").core(),
    "clr": lambda: cores.kernel_core(dotnet.launch("Scenes", "crash", env=dotnet.plugin_environment())),
    "hotspot": lambda: java.crash_core(17, "Scenes"),
    "hotspot zero": lambda: java.crash_core(java.ZERO, "Scenes"),
    "j9": lambda: j9_captures.Capture("jit-threads").with_standin,
}


def listed(text):
    """A bridge or a missing pc is spelled differently in the two, so addresses and modules are left out."""
    text = re.sub(r"___lldb_unnamed_symbol\w+( \+ \d+)?", "??", text)
    return [(frame.number, frame.runtime, *frame.brief) for frame in LLDB22.parse_stack(text).frames]


@pytest.mark.parametrize("name", SUBJECTS)
def test_thread_backtrace_agrees_with_bt_and_native_frames_are_real(name):
    replaced, own = LLDB22.run_each(SUBJECTS[name](), "bt all", "thread backtrace all")

    assert f"[{name.split()[0]}] " in own
    assert listed(own) == listed(replaced)
    # The captures come without code, which LLDB needs to unwind some of their native frames.
    if name.startswith(("clr", "hotspot")):
        # LLDB cannot unwind that one function of a library, and takes no rule for it from us.
        unwound = "".join(thread for thread in own.split(" thread #") if "without_tables" not in thread)
        made_up = [line for line in unwound.splitlines() if line.endswith("[synthetic]")]
        assert [line for line in made_up if LLDB22.parse_stack(line).native] == []
