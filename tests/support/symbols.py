"""A stripped library with its symbols elsewhere, and a run of `mixbt` that keeps its two outputs apart."""

import subprocess
from typing import NamedTuple

from mixbt.formats.elf.file import Elf
from tests.support import cores, native, processes, programs, tools
from tests.support.cli_frontend import MIXBT
from tests.support.frontend import DEBUG_ENVIRONMENT, check_for_failures
from tests.support.subjects import Launch

SOURCE = tools.TEST_PROGRAMS / "native/codec.c"
FRAMES = [
    (function, programs.line_of(f"/* {comment} */", SOURCE))
    for function, comment in (
        ("pixel_at", "the fault"),
        ("decode_row", "reads a pixel"),
        ("crash", "decodes a row"),
        ("notify", "calls back"),
        ("enter", "notifies"),
    )
]
"""The library's frames at the crash."""

SAMPLE_LOG = """\
Module name:com.example.shop
VersionCode:7
#00 pc 0000000000001fd0 /data/storage/el1/bundle/libs/arm64/libentry.so(f(int (*)())+8)(00112233445566778899)
#01 at pay (entry|entry|1.0.0|src/main/ets/Index.ts:57:79)
    #2 0x5ec33c324c  (/system/lib64/libace_napi.z.so+0x324c) (BuildId: 00112233445566778899)
Cannot get SourceMap info, dump raw stack:
    at anonymous (entry/src/main/ets/Index.ets:7:1)
"""


class Result(NamedTuple):
    status: int
    output: str
    warnings: list[str]


def mixbt(*words, env=None, stdin=b""):
    done = subprocess.run(
        [*MIXBT, *map(str, words)],
        env=processes.environment(DEBUG_ENVIRONMENT | (env or {})),
        input=stdin,
        capture_output=True,
        timeout=processes.TIME_LIMIT,
        check=False,
    )
    check_for_failures(done.stderr.decode())
    lines = [
        line.removeprefix("mixbt: ").removeprefix("warning: ") for line in done.stderr.decode().splitlines()
    ]
    return Result(done.returncode, done.stdout.decode(), lines)


def library(*flags, compiler="gcc"):
    return programs.compile_library(SOURCE, flags=("-O2", "-Wl,--build-id", *flags), compiler=compiler)


def stripped_library():
    return native.objcopy(library(), "--strip-all")


def build_id(path):
    return Elf.open(str(path)).build_id.hex()


def launch(folder=None):
    """The program that crashes in the stripped library, or in the copy of it that is in a folder."""
    link = (f"-L{stripped_library().parent}", "-lcodec")
    program = programs.compile_program("native/calls_back.c", flags=link)
    return Launch([program], {"LD_LIBRARY_PATH": folder or stripped_library().parent})


def core():
    return cores.kernel_core(launch()).path


def library_frames(report):
    """Each function and line in the library, from a parsed JSON report."""
    frames = report["threads"][0]["frames"]
    return [(frame["function"], frame["line"]) for frame in frames if frame["module"] == "libcodec.so"]
