"""Real processes and cores, put in the forms of an OpenHarmony device. None of them is from a device."""

import re
import zipfile

import pytest

from tests.support import cli_frontend, cores, devices, frontends, minidumps, native, programs
from tests.support.ark import Capture
from tests.support.subjects import Launch

CLI = frontends.CLI
MEMBER = "libs/x86_64/libentry.so"
SOURCE = """static int inner(int *pointer) { return *pointer; }
int enter(int *pointer) { return inner(pointer) + 1; }
"""
IN_LIBRARY = [("inner", "entry.c", 1), ("enter", "entry.c", 2)]


def js_frames(stack):
    return [frame.brief for frame in stack.managed if frame.file]


def with_package(capture, package):
    devices.write_package(package, "ets/modules.abc", next(capture.folder.glob("*.abc")).read_bytes())


@pytest.mark.parametrize("case", ["3.2.0-asm-generators-aarch64", "5.0.3-cpp-callbacks"])
def test_processdumps_form_of_core(case, tmp_path):
    capture = Capture(case)

    stack = CLI.stacks(devices.write_as_processdump(capture.core(), tmp_path / "app.dmp")).stopped

    assert js_frames(stack) == [frame[:3] for frame in capture.js_frames()]
    assert stack.functions == CLI.stacks(capture.core()).stopped.functions


@pytest.mark.parametrize(
    ("case", "package"),
    [
        ("3.2.0-asm-generators-aarch64", devices.PACKAGE),
        ("7.0-asm-callbacks", "/data/app/el1/bundle/public/com.example.shop/entry.hap"),
    ],
)
def test_stacks_alone_and_the_package_give_interpreted_frames(case, package, tmp_path):
    capture = Capture(case)
    with_package(capture, tmp_path / package.lstrip("/"))
    dump = minidumps.with_maps(
        minidumps.saved(capture.core(), "stack"), minidumps.maps_text(capture.core(), devices.on_device)
    )

    stack = CLI.stacks(dump._replace(sysroot=tmp_path)).stopped

    # Only the heap has the names of builtins.
    assert {frame.function for frame in stack.managed if not frame.file} == {"native function"}
    assert js_frames(stack) == [frame[:3] for frame in capture.js_frames()]


@pytest.fixture
def library(tmp_path):
    (tmp_path / "entry.c").write_text(SOURCE)
    flags = ("-nostdlib", "-fuse-ld=lld", "-Wl,--build-id,-soname,libentry.so")
    return programs.compile_library(tmp_path / "entry.c", flags=flags)


def from_package(library, package):
    devices.write_package(package, MEMBER, library.read_bytes())
    program = programs.compile_program("native/from_package.c")
    return Launch([program, package, devices.FIRST_MEMBER, native.symbol_address(library, "enter")])


def innermost(stack):
    return [(frame.function, frame.file.rpartition("/")[2], frame.line) for frame in stack.frames[:2]]


def test_a_library_that_is_mapped_from_its_package(library, tmp_path):
    core = cores.kernel_core(from_package(library, tmp_path / "entry.hap"))

    stack = CLI.stacks(core).stopped

    assert (innermost(stack), stack.functions[2], stack.notes) == (IN_LIBRARY, "main", [])
    (tmp_path / "entry.hap").unlink()
    assert f"is in {tmp_path}/entry.hap, which is missing; supply it" in CLI.run(core, "mixbt stacks")


def test_such_a_library_is_read_from_memory_without_the_package(library, tmp_path):
    dump = minidumps.saved(from_package(library, tmp_path / "entry.hap"), "full")
    (tmp_path / "entry.hap").unlink()

    stacks = CLI.stacks(dump)

    assert stacks.stopped.functions[1:3] == ["enter", "main"]
    assert re.search(
        f"entry.hap!/libentry.so is missing; put the package that holds .* at DIR{tmp_path}/", stacks.text
    )


def test_debuggers_walk_such_a_library(debugger, library, tmp_path):
    report = debugger.run(from_package(library, tmp_path / "entry.hap"), "mixbt stacks --json")

    assert innermost(cli_frontend.parse_json(report).stopped) == IN_LIBRARY


def test_an_installed_library_is_found_in_the_package(library, tmp_path):
    core = cores.kernel_core(from_package(library, tmp_path / "entry.hap"))
    devices.write_package(tmp_path / devices.PACKAGE[1:], MEMBER, library.read_bytes(), zipfile.ZIP_DEFLATED)

    def installed(mapping):
        if mapping.path.endswith(".hap"):
            path = "/data/storage/el1/bundle/libs/x86_64/libentry.so"
            return mapping._replace(path=path, offset=mapping.offset - devices.FIRST_MEMBER)
        # An application has its package mapped, for the bytecode.
        return mapping._replace(path=devices.PACKAGE) if "/ld-" in mapping.path else mapping

    moved = devices.write_as_processdump(core, tmp_path / "app.dmp", installed)

    assert innermost(CLI.stacks(moved._replace(sysroot=tmp_path)).stopped) == IN_LIBRARY
