"""Cores that are compressed or come down a pipe give the plain file's report, and leave nothing behind."""

import gzip
import io
import os
import pty
import random
import shutil
import subprocess
import termios
from types import SimpleNamespace

import pytest

from mixbt.model.errors import TargetError
from mixbt.process.sources.core import unpack
from tests.support import mutations, processes, subject, tools
from tests.support.cli_frontend import MIXBT

PACKERS = ["zstd", "lz4", "xz", "gzip"]


@pytest.fixture(scope="module")
def core():
    return subject.crash(subject.shared_copy()).path


@pytest.fixture(scope="module")
def report(core):
    return processes.run([*MIXBT, "core", core]).output


def shell(script, *words, **options):
    """Runs a script in which `mixbt` is ours."""
    prelude = f'mixbt() {{ {subprocess.list2cmdline(map(str, MIXBT))} "$@"; }}; '
    return processes.run(["bash", "-c", prelude + script, "bash", *words], check=False, **options)


def packed(tool, data):
    return subprocess.run(
        [tools.program(tool), "-1", "-c"], input=data, capture_output=True, check=True
    ).stdout


def private_copy(data):
    return unpack.private_copy(io.BytesIO(data), "core", lambda _: None)


@pytest.mark.parametrize("tool", PACKERS)
def test_a_compressed_core_of_any_name(core, report, tmp_path, tool):
    path = tmp_path / "it's a core"
    path.write_bytes(packed(tool, core.read_bytes()))
    assert shell('mixbt core "$1"', path, env={"TMPDIR": tmp_path}) == (0, report)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "script",
    [
        'mixbt core - < "$1"',
        'cat "$1" | mixbt core -',
        'zstd --long=31 < "$1" | mixbt core /dev/stdin',
        'mixbt core <(pzstd -q -c "$1")',
    ],
)
def test_a_core_on_standard_input_or_in_a_pipe(core, report, script):
    assert shell(script, core) == (0, report)


@pytest.mark.parametrize("tool", PACKERS)
def test_joined_cut_and_damaged_streams(tool):
    generator = random.Random(3)
    data = b"\x7fELF" + bytes(5000) + generator.randbytes(300_000) + bytes(20_000)
    whole = packed(tool, data)

    def unpacked(stream):
        with private_copy(stream) as copy:
            copy.seek(0)
            return copy.read()

    assert unpacked(packed(tool, data[:9000]) + packed(tool, data[9000:])) == data
    rest = unpacked(whole + whole[: len(whole) // 2])
    assert len(data) <= len(rest) < 2 * len(data)
    assert (data * 2).startswith(rest)
    with pytest.raises(TargetError, match=r"^core is damaged: "):
        unpacked(whole[:9000] + bytes(8) + whole[9008:])
    assert mutations.count_refusals(unpacked, (mutations.damaged(whole, generator) for _ in range(20)))


def test_the_copy_is_sparse_private_and_has_no_name():
    with private_copy(gzip.compress(b"\x7fELF" + bytes(32 << 20), 1)) as copy:
        status = os.fstat(copy.fileno())
    assert (status.st_size, status.st_nlink, status.st_mode & 0o077) == (4 + (32 << 20), 0, 0)
    assert status.st_blocks * 512 < 1 << 20


def test_a_copy_that_would_fill_the_disk_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    free = iter([unpack.RESERVE + (1 << 20), unpack.RESERVE])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free)))
    with pytest.raises(TargetError) as caught:
        private_copy(b"\x7fELF" * (1 << 20))
    assert str(caught.value) == (
        f"cannot unpack core in {tmp_path}: there is no room for more than its first 1,048,576 bytes; "
        "set TMPDIR to a folder that can hold it"
    )


def test_a_write_that_fails_is_one_line(core, tmp_path):
    cause = f"mixbt: cannot unpack standard input in {tmp_path}: File too large"
    finished = shell('cat "$1" | (ulimit -f 16; mixbt core -)', core, env={"TMPDIR": tmp_path})
    assert finished == (1, f"{cause}; set TMPDIR to a folder that can hold it\n")
    assert shell('mixbt core "$1" > /dev/full', core) == (
        1,
        "mixbt: cannot write the report: No space left on device\n",
    )


def test_a_compressed_archive_is_named_for_what_it_is(core):
    assert shell('tar -cz -C "$1" "$2" > a.tgz; mixbt core a.tgz', core.parent, core.name) == (
        1,
        "mixbt: a.tgz is a tar archive; take the core out of it\n",
    )


def test_a_terminal_shows_progress_and_a_kill_leaves_nothing(tmp_path):
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (24, 80))
    os.set_blocking(ours, False)
    env = processes.environment({"TMPDIR": tmp_path})
    with subprocess.Popen(
        [*MIXBT, "core", "-"], stdin=subprocess.PIPE, stderr=its, env=env, bufsize=0
    ) as mixbt:
        mixbt.stdin.write(b"\x7fELF")
        shown = b""
        with open(ours, "rb", buffering=0) as terminal:
            while b"unpacking" not in shown:
                mixbt.stdin.write(bytes(1 << 20))
                shown += terminal.read() or b""
            mixbt.kill()
    os.close(its)
    assert list(tmp_path.iterdir()) == []


def test_a_plain_core_imports_no_unpacker(core):
    imports = processes.run([*MIXBT, "core", core], {"PYTHONPROFILEIMPORTTIME": "1"}).output
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "mixbt.process.target" in modules
    assert not modules & {"zstandard", "lz4", "tqdm", "gzip", "pyderust", "mixbt.formats.compression"}
