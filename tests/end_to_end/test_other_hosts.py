"""Files are read with nothing that only Linux has. The other systems are simulated."""

import gzip
import json
import os
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest

from mixbt.model.signals import signal_name
from mixbt.process.files import under_roots
from tests.support import (
    album,
    ark_files,
    cli_frontend,
    cores,
    minidumps,
    native,
    processes,
    programs,
    symbols,
)
from tests.support.subjects import Launch

OTHER_HOST = Path(native.__file__).with_name("other_host.py")
PLATFORMS = ("darwin", "win32")


def run_on(platform, *arguments):
    return processes.run([sys.executable, OTHER_HOST, platform, *arguments], check=False).output


def packed_core(folder):
    """Of a program whose path is not UTF-8."""
    program = shutil.copy(programs.compile_program("native/scenes.c"), folder / os.fsdecode(b"sc\xe8nes"))
    (folder / "core.gz").write_bytes(
        gzip.compress(cores.kernel_core(Launch([program, "abort"])).path.read_bytes(), 1)
    )
    return folder / "core.gz"


def minidump(_):
    return minidumps.saved(Launch([native.sframe_only_program()]), "full").path


def java_core(_):
    return cores.kernel_core(album.launch()).path


@pytest.mark.parametrize("command", ["core", "why"])
@pytest.mark.parametrize("make", [packed_core, minidump, java_core])
def test_the_report_is_the_same(command, make, tmp_path):
    arguments = (command, make(tmp_path), "--debug-file-directory", "")

    def without_cpp(text):
        """These systems have no libstdc++ to demangle them."""
        return [line for line in text.splitlines() if "libjvm.so" not in line and "C++" not in line]

    expected = without_cpp(processes.run([*cli_frontend.MIXBT, *arguments]).output)

    assert any("main" in line for line in expected)
    assert [without_cpp(run_on(platform, *arguments)) for platform in PLATFORMS] == [expected] * 2


@pytest.mark.parametrize("platform", PLATFORMS)
def test_values_are_printed(platform, tmp_path):
    assert run_on(platform, "print", java_core(tmp_path), "path") == '"cat.png"\n'


def saved_report():
    return symbols.mixbt("core", symbols.core(), "--json").output


def device_log():
    address = native.symbol_address(symbols.library(), "decode_row")
    frame = f"#00 pc {address:016x} /libs/libcodec.so({symbols.build_id(symbols.library())})"
    return f"{frame}\r\n#01 at pay (entry|entry|1.0.0|Index.ts:2:9)\r\n"


@pytest.mark.parametrize(("make", "place"), [(saved_report, "pixel_at"), (device_log, "Index.ets:20:5")])
def test_symbolize_gives_the_same(make, place, tmp_path):
    (tmp_path / "saved").write_bytes(make().encode("utf-16"))
    maps = {"entry|entry|1.0.0|Index.ts": ark_files.source_map("entry/Index.ets", {(2, 9): (20, 5)})}
    with zipfile.ZipFile(tmp_path / "app-symbol.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(symbols.library(), "entry/libcodec.so")
        archive.writestr("entry/entry-sourceMaps.map", json.dumps(maps))
    arguments = ("symbolize", tmp_path / "saved", "--symbols", tmp_path)

    expected = processes.run([*cli_frontend.MIXBT, *arguments]).output

    assert "decode_row" in expected
    assert place in expected
    assert [run_on(platform, *arguments) for platform in PLATFORMS] == [expected] * 2


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_running_process_needs_linux(platform):
    assert run_on(platform, "pid", os.getpid()).startswith(
        "mixbt: a running process can be read only on Linux;"
    )


def test_signals_have_linuxs_names():
    assert {number: signal_name(number) for number in signal.Signals} == {
        number: number.name for number in signal.Signals
    }


def test_on_windows_no_path_of_the_target_leaves_the_sysroot(tmp_path, monkeypatch):
    (tmp_path / "root/C:").mkdir(parents=True)
    for name in ("root/inside", "root/C:/file", "outside"):
        (tmp_path / name).touch()
    paths = ("/lib\\..\\..\\inside", "/..\\outside", "/C:/file", f"\\{tmp_path}/outside")

    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        found = [list(under_roots([f"{tmp_path}/root", ""], path)) for path in paths]

    assert found == [[f"{tmp_path}/root/inside"], [], [], []]
