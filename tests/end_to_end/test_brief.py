"""`--brief`, compared with the whole report of the same process."""

import re

import pytest

from mixbt.model.frames import Site
from mixbt.render.origins import Origins
from tests.support import cores, frontends, java, processes, programs, terminals
from tests.support.cli_frontend import MIXBT
from tests.support.subjects import Launch

BRIEF = "mixbt stacks --brief"
# GDB 18 adds the attributes that it leaves at their defaults.
OWN_COLOUR = re.compile(r"\x1b\[36[;\d]*m#")
FAULTS_IN_LIBC = "#include <string.h>\nint main(int count, char **words) { return strlen(words[count]); }\n"


@pytest.fixture(scope="module")
def java_core():
    return java.crash_core(17, "Threads", "8", "6")


@pytest.fixture(scope="module")
def faulting(tmp_path_factory):
    source = tmp_path_factory.mktemp("brief") / "faulting.c"
    source.write_text(FAULTS_IN_LIBC)
    return Launch((programs.compile_program(source),))


def unfolded(section):
    """The text of each frame by its number, and None for each that a fold stands for."""
    frames = []
    for line in section.splitlines():
        if fold := re.match(r"    \.\.\. (\d+) frames in ", line):
            frames += [None] * int(fold[1])
        elif frame := re.match(r"#(\d+) +(.*)", line):
            assert int(frame[1]) == len(frames)
            frames.append(frame[2])
    return frames


def test_only_the_runtimes_frames_and_threads_are_left_out(frontend, java_core):
    whole = frontends.CLI.stacks(java_core)
    *sections, idle = frontend.run(java_core, BRIEF).split("\n\n")

    (workers,) = (section for section in sections if section.startswith("8 threads ("))
    assert " and 2 more)" in workers.splitlines()[0]
    for section in (sections[0], workers):
        frames = whole[int(re.search(r"(?:Thread |\()(\d+) ", section)[1])].frames
        shown = unfolded(section)
        assert len(shown) == len(frames)
        assert shown.count(None) > 5
        for frame, text in zip(frames, shown, strict=True):
            if frame.module == "libnatives.so" or (frame.runtime == "hotspot" and frame.kind != "stub"):
                assert f"{frame.function} ()" in text
                assert "/" not in text
    assert "<signal handler called>" in unfolded(sections[0])
    assert re.match(r"\d+ idle runtime threads:", idle)
    assert {'"Finalizer"', '"Signal Dispatcher"', '"Service Thread"'} <= set(re.findall('".*?"', idle))


def test_a_fault_in_the_c_library_shows(frontend, faulting):
    report = frontend.run(faulting, BRIEF)

    assert unfolded(report)[0] is not None
    assert unfolded(report)[1] == "main () at faulting.c:2"
    assert "\x1b" not in report


@pytest.mark.parametrize(("prefix", "is_coloured"), [((), True), (("NO_COLOR=1",), False)])
def test_colour_in_the_shell(faulting, prefix, is_coloured):
    command = ["env", "-u", "NO_COLOR", *prefix, *frontends.CLI.command_line(faulting, BRIEF)]
    with terminals.running(
        ["sh", "-c", 'echo ready; read line; "$@"; read line', "sh", *command], "ready"
    ) as terminal:
        assert bool(OWN_COLOUR.search(terminal.type("\n", "_start", escapes=True))) == is_coloured


def test_colour_follows_the_debuggers_setting(debugger, faulting):
    core = cores.kernel_core(faulting)
    if "lldb" in debugger.name:
        options, plain = ["--no-lldbinit"], [f"settings set use-color false\n{BRIEF}"]
    else:
        options, plain = ["-nx", "-q"], [f"pipe {BRIEF} | cat", f"set style enabled off\n{BRIEF}"]
    loading = [debugger.load_plugin, *debugger.load_subject(core, "/dev/null"), BRIEF]
    with terminals.running([debugger.program, *options], r"db\) ") as terminal:
        outputs = [
            terminal.type(f"{commands}\n", r"(?s)#1  main \(\).*_start", escapes=True)
            for commands in ("\n".join(loading), *plain)
        ]

    assert [bool(OWN_COLOUR.search(output)) for output in outputs] == [True, *[False] * len(plain)]


def test_a_library_with_a_jdks_name_is_the_programs_elsewhere():
    paths = ["/jdk/lib/server/libjvm.so", "/jdk/lib/libnet.so", "/app/lib/libnet.so", "/lib/libcurl.so.4"]
    origins = Origins(paths)

    assert [
        path for path in paths if origins.is_programs(Site("native", "native", "f", module=path))
    ] == paths[2:]


def test_help_opens_with_examples():
    assert processes.run([*MIXBT, "--help"]).output.startswith("Examples:\n  mixbt why ")
