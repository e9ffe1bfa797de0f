"""Every reader of zip archives, on damage that zipfile answers with errors of its own."""

import zipfile

import pytest

from mixbt.formats.source_archive import SourceArchive
from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError
from mixbt.process.packages import packed_copies
from mixbt.process.symbol_index import list_files

MEMBER = "a/A.java"


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_method_that_unpacks_without_bound_is_refused(tmp_path, method):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(MEMBER, "class A {}")

    with pytest.raises(TargetError, match="packed with deflate"):
        SourceArchive(str(path)).read_all(MEMBER, 1000)
    with pytest.raises(TargetError, match="packed with deflate"):
        StoredFile(str(path), (MEMBER,)).read()


def test_a_damaged_member_is_refused(tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MEMBER, "class A {}\n" * 20)
    data = bytearray(path.read_bytes())
    start = data.index(MEMBER.encode()) + len(MEMBER) + 4
    data[start : start + 12] = b"\xff" * 12
    path.write_bytes(data)
    problems = []

    with pytest.raises(TargetError, match=r"^cannot read "):
        SourceArchive(str(path)).read_all(MEMBER, 1000)
    with pytest.raises(TargetError, match=r"^the package is damaged"):
        StoredFile(str(path), (MEMBER,)).read()
    assert list(packed_copies(("",), f"{path}!/{MEMBER}", ())) == []
    assert list(list_files(str(path), problems.append)) == [(StoredFile(str(path)), None)]
    assert [each.partition(":")[0] for each in problems] == [f"cannot search {MEMBER} in {path}"]


def test_a_member_with_no_name_is_passed_over(tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("nameless", MEMBER):
            archive.writestr(name, "")
    path.write_bytes(path.read_bytes().replace(b"nameless", bytes(8)))

    assert [file.members for file, _ in list_files(str(path), pytest.fail)] == [(), (MEMBER,)]
