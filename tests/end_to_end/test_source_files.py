"""A debugger shows a frame's own source file or none, and finds one in an archive."""

import os
import re
import shutil
import zipfile

from tests.support import album
from tests.support.subjects import Launch

CALL = "int result = crash(rows);"


def search_in(debugger, place):
    if debugger.name.startswith("gdb"):
        return f'directory "{place}"'
    return f'settings set target.source-map . "{place}"'


def zipped(path, name, file):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(file, name)
    return path


def test_a_file_of_another_package_is_refused_in_one_line(lldb, tmp_path):
    other = tmp_path / "Album.java"
    other.write_bytes(b"package music; " + album.SOURCE.read_bytes())
    shown = lldb.run(album.launch(), "f 2", before=[search_in(lldb, tmp_path)])
    assert re.findall("mixbt: .*", shown) == [
        f"mixbt: {other} is not shown: it is in package music, and the class is in the unnamed package"
    ]
    assert f"at Album.java:{album.line_of(CALL)}" in shown
    assert CALL not in shown


def test_a_sources_jar_beside_the_targets_jar_is_unpacked_until_exit(lldb, tmp_path):
    argv = list(album.launch().argv)
    class_path = argv.index("-cp") + 1
    archive = shutil.make_archive(tmp_path / "album-1.0", "zip", argv[class_path])
    argv[class_path] = shutil.move(archive, tmp_path / "album-1.0.jar")
    zipped(tmp_path / "album-1.0-sources.jar", "Album.java", album.SOURCE)
    shown, listing = lldb.run_each(Launch(argv), "f 2", f"shell ls {tmp_path}", env={"TMPDIR": tmp_path})
    assert CALL in shown
    assert "mixbt-sources-" in listing
    assert list(tmp_path.glob("mixbt-*")) == []


def test_gdb_is_given_only_a_file_that_fits(gdb, tmp_path):
    other = tmp_path / "Album.java"
    other.write_bytes(b"package music; " + album.SOURCE.read_bytes())
    jar = zipped(tmp_path / "album-sources.jar", "Album.java", album.SOURCE)
    full_paths = "set filename-display absolute"
    refused, _, found = gdb.run_each(
        album.launch(), "bt 3", search_in(gdb, jar), "bt 3", before=[search_in(gdb, tmp_path), full_paths]
    )
    assert f"mixbt: {other} is not shown: it is in package music" in refused
    assert f"at Album.java:{album.line_of(CALL)}\n" in refused
    copy = re.search(rf"at (/.*/Album\.java):{album.line_of(CALL)}\n", found)[1]
    assert "/mixbt-sources-" in copy
    assert not os.path.exists(copy)
