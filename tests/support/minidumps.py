"""Minidumps that LLDB writes, of a program that crashes or of a core."""

import struct

from mixbt.process.sources.core.source import CoreSource
from tests.support import frontends, scratch
from tests.support.subjects import Core, Launch

MAPS_STREAM = 0x47670009


def saved(subject, style, lldb=frontends.LLDB22, after=()):
    """Made once a run. The plugin lets a program run up to its real crash."""

    def save(folder):
        command = f"process save-core --plugin-name=minidump --style={style} {folder}/dump"
        transcript = lldb.transcript(subject, *after, command, plugin=isinstance(subject, Launch))
        assert (folder / "dump").exists(), transcript
        (folder / "output").write_text(transcript.program_output, encoding="utf-8")

    folder = scratch.once("minidump", save, key=(subject, style, lldb.name))
    output = (folder / "output").read_text(encoding="utf-8")
    if isinstance(subject, Launch):
        return Core(folder / "dump", subject.argv[0], output=output)
    return subject._replace(path=folder / "dump")


def with_maps(dump, text):
    """A copy with this text for /proc/PID/maps; with none if it is empty."""
    data = dump.path.read_bytes()
    count, start = struct.unpack_from("<II", data, 8)
    streams = [
        row for row in struct.iter_unpack("<III", data[start : start + 12 * count]) if row[0] != MAPS_STREAM
    ]
    streams.append((MAPS_STREAM, len(text), len(data)))
    directory = b"".join(struct.pack("<III", *row) for row in streams)
    path = scratch.new_folder("minidump") / "dump"
    header = data[:8] + struct.pack("<II", len(streams), len(data) + len(text))
    path.write_bytes(header + data[16:] + text + directory)
    return dump._replace(path=path)


def maps_text(core, rename=lambda mapping: mapping):
    """What /proc/PID/maps said when the core was made. LLDB cannot copy that from a core."""
    lines = []
    for each in map(rename, CoreSource(str(core.path)).mappings()):
        permissions = "".join(letter if letter in (each.permissions or "rx") else "-" for letter in "rwx")
        lines.append(f"{each.start:x}-{each.end:x} {permissions}p {each.offset:08x} 00:00 0 {each.path}\n")
    return "".join(lines).encode()
