""".NET cores whose files are absent or replaced, and runtimes that are not supported."""

import os
import shutil

import pytest

from tests.support import cores, dotnet, programs, scratch, tools
from tests.support.dotnet_checks import expected, shown
from tests.support.frontends import CLI, GDB
from tests.support.subjects import Launch


@pytest.fixture(scope="module")
def crashed():
    """A core of an app in a folder with an awkward name, and a copy of that folder."""
    folder = scratch.new_folder("my äpp")
    shutil.copytree(dotnet.assembly("Crashes").parent, folder, dirs_exist_ok=True)
    subject = dotnet.command([tools.dotnet(dotnet.NEWEST), folder / "Crashes.dll", "null call"])
    return cores.kernel_core(subject), folder


@pytest.fixture
def app(crashed):
    """The app's folder, which a test may spoil."""
    core, folder = crashed
    yield folder
    shutil.copytree(dotnet.assembly("Crashes").parent, folder, dirs_exist_ok=True)
    # An assembly that was put in place after the core was written is not used.
    core.path.touch()


def another_build():
    return dotnet.assembly("Crashes", "-optimize-").parent


def oracle(core):
    return dotnet.traces(core.output)["crash"]


def by_il_offset(core):
    return [(frame.function, f"IL_{frame.il_offset:04x}") for frame in oracle(core).frames]


def test_folder_with_spaces_and_non_ascii_letters_under_the_c_locale(crashed, frontend):
    core, _ = crashed

    assert shown(frontend.stacks(core, env={"LANG": "C"}).stopped) == expected(oracle(core))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (os.unlink, "Crashes.pdb is missing; put it beside"),
        (lambda pdb: shutil.copy(another_build() / pdb.name, pdb), "Crashes.pdb belongs to another build"),
        (lambda pdb: pdb.write_bytes(b"Microsoft C/C++ MSF 7.00\r\n" + bytes(999)), "is not a portable PDB"),
    ],
    ids=["absent", "of another build", "in the Windows format"],
)
def test_without_its_pdb_a_method_has_its_il_offset(crashed, app, spoil, message):
    core, _ = crashed
    spoil(app / "Crashes.pdb")

    found = CLI.stacks(core)

    assert shown(found.stopped) == by_il_offset(core)
    assert message in found.text


@pytest.mark.parametrize("reader", [CLI, GDB])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (os.unlink, "Crashes.dll is missing"),
        (
            lambda dll: shutil.copytree(another_build(), dll.parent, dirs_exist_ok=True),
            "is not the assembly that",
        ),
    ],
    ids=["absent", "of another build"],
)
def test_without_its_assembly_a_method_has_its_token(crashed, app, reader, spoil, message):
    core, _ = crashed
    spoil(app / "Crashes.dll")

    found = reader.stacks(core)

    assert [frame[:2] for frame in shown(found.stopped)] == [
        (f"Crashes.dll!{frame.token:#010x}", f"IL_{frame.il_offset:04x}") for frame in oracle(core).frames
    ]
    assert "hostfxr_main_startupinfo" in found.stopped.functions
    assert message in (found.text if reader is CLI else reader.run(core, "bt", "mixbt status"))


def scenes_core_without(name, version):
    """The core comes from a private copy of the runtime, which then loses one of its files."""
    root = scratch.new_folder("dotnet")
    original = tools.dotnet_runtime(version)
    runtime = root / original.relative_to(tools.dotnet_root(version))
    shutil.copytree(original, runtime, copy_function=os.symlink)
    shutil.copytree(tools.dotnet_root(version) / "host", root / "host")
    # The runtime looks for CoreLib beside the real libcoreclr.so.
    for file in ("libcoreclr.so", "System.Private.CoreLib.dll"):
        (runtime / file).unlink()
        shutil.copy(original / file, runtime)
    (runtime / "Microsoft.NETCore.App.deps.json").unlink()
    shutil.copy(original / "Microsoft.NETCore.App.deps.json", runtime)
    argv = [shutil.copy(tools.dotnet(version), root), dotnet.assembly("Scenes"), "crash"]
    core = cores.kernel_core(dotnet.command(argv, dotnet.plugin_environment()))
    (runtime / name).unlink()
    return core


def test_without_the_class_library_the_walk_says_so_and_keeps_the_rest():
    core = scenes_core_without("System.Private.CoreLib.dll", dotnet.NEWEST)

    found = CLI.stacks(core)

    trace = dotnet.traces(core.output)["callbacks"]
    *own, _ = expected(trace)
    assert shown(found[trace.tid]) == [*own, ("<unknown method>", None)]
    (note,) = found[trace.tid].notes
    assert "System.Private.CoreLib.dll is missing" in note


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_without_the_runtimes_library_every_managed_frame_is_found(version):
    core = scenes_core_without("libcoreclr.so", version)

    found = CLI.stacks(core)

    for scene in ("callbacks", "class constructor", "loaded from bytes", "null reference", "main"):
        trace = dotnet.traces(core.output)[scene]
        assert shown(found[trace.tid]) == expected(trace), scene
    assert "libcoreclr.so is missing" in found.text


def filtered_core(**env):
    subject = dotnet.launch("Scenes", "crash", env=dotnet.plugin_environment() | env)
    without_shared_memory = ["sh", "-c", 'echo 0x31 >/proc/self/coredump_filter && exec "$@"', "sh"]
    core = cores.kernel_core(subject._replace(argv=[*without_shared_memory, *subject.argv]))
    return core._replace(exe=subject.argv[0].resolve())


def test_core_without_the_jits_memory(frontend):
    stack = frontend.stacks(filtered_core()).stopped

    assert stack.functions[0] == "crash"
    assert {frame.function for frame in stack.managed} == {"<unknown method>"}
    assert "set bit 1 of coredump_filter" in stack.notes[0]


def stand_in(source, *flags):
    folder = scratch.new_folder("stand-in")
    (folder / "source.c").write_text(source)
    return programs.compile_program(folder / "source.c", name=flags[0], flags=flags[1:])


def test_unknown_release_gets_one_line(frontend):
    library = stand_in(
        'void *g_dacTable[200]; char version[] = "@(#)Version 99.0.125.1";',
        "libcoreclr.so",
        "-shared",
        "-fPIC",
    )
    program = stand_in("int main(void) { return *(volatile int *)0; }", "app", "-Wl,--no-as-needed", library)

    assert_refused(frontend, program, ".NET 99.0.1 is not supported; 8, 9, 10 are")


def test_native_aot_gets_one_line(frontend):
    source = "char DotNetRuntimeDebugHeader[64]; int main(void) { return *(volatile int *)0; }"

    assert_refused(frontend, stand_in(source, "app", "-rdynamic"), "this is a NativeAOT program")


def assert_refused(frontend, program, message):
    core = cores.kernel_core(Launch([program]))

    transcript = frontend.transcript(core, frontend.backtrace_all)

    assert (transcript.loading + transcript.outputs[0]).count(message) == 1
    assert "main" in transcript.outputs[0]
