"""Which file counts as a frame's source."""

import hashlib
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from mixbt.adapters.common.sources import Found, SourceSearch, remove_unpacked
from mixbt.languages.java.sources import declared_package
from mixbt.model.frames import ManagedFrame, Site, SourceRecord
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import java

TEXT = b"class A {\n  void F() {}\n}\n"
SPELLINGS = [mark + TEXT.replace(b"\n", end) for mark in (b"", b"\xef\xbb\xbf") for end in (b"\n", b"\r\n")]
SPELLINGS.append(TEXT.rstrip())


@pytest.fixture(scope="module")
def core():
    return java.crash_core(25, "Scenes")


@pytest.fixture
def search(core):
    yield SourceSearch(Target(CoreSource(str(core.path))))
    remove_unpacked()


def csharp_site(compiled, embedded=None):
    record = SourceRecord("sha256", hashlib.sha256(compiled).digest(), embedded and (lambda: embedded))
    return Site("clr", "jit", "A.F", "A.cs", 2, source_path="C:\\src\\A.cs", source_record=record)


def java_site(path, line=1):
    return Site("hotspot", "jit", "f", os.path.basename(path), line, source_path=path)


@pytest.mark.parametrize("compiled", SPELLINGS)
@pytest.mark.parametrize("saved", SPELLINGS)
@pytest.mark.needs_runtime
def test_line_ends_and_a_byte_order_mark_do_not_change_a_checksum(search, tmp_path, compiled, saved):
    (tmp_path / "A.cs").write_bytes(saved)
    assert search.find(csharp_site(compiled), [], [str(tmp_path)]) == Found(str(tmp_path / "A.cs"))


@pytest.mark.needs_runtime
def test_an_edited_file_is_refused_and_gives_way_to_the_embedded_one(search, tmp_path):
    (tmp_path / "A.cs").write_bytes(b"\n" + TEXT)
    assert search.find(csharp_site(TEXT), [], [str(tmp_path)]) == Found(
        None, f"{tmp_path}/A.cs is not shown: its checksum is not that of the file that was compiled"
    )
    copy = Path(search.find(csharp_site(TEXT, TEXT), [], [str(tmp_path)]).path)
    assert (copy.name, copy.read_bytes()) == ("A.cs", TEXT)
    assert copy.parent.parent.stat().st_mode & 0o077 == 0
    remove_unpacked()
    assert not copy.parent.parent.exists()


@pytest.mark.needs_runtime
def test_the_jdks_own_source_is_preferred_to_a_namesake(search, tmp_path):
    (tmp_path / "Thread.java").write_text("package forum;\nclass Thread {}\n")
    found = search.find(java_site("java/lang/Thread.java"), [], [str(tmp_path)])
    with zipfile.ZipFile(java.home(25) / "lib/src.zip") as archive:
        assert Path(found.path).read_bytes() == archive.read("java.base/java/lang/Thread.java")


@pytest.mark.needs_runtime
def test_a_named_jar_is_searched_for_a_kotlin_file_outside_its_packages_folder(search, tmp_path):
    jar = str(tmp_path / "my-sources.jar")
    with zipfile.ZipFile(jar, "w") as archive:
        archive.writestr("one/Util.kt", "package a.one\n")
        archive.writestr("two/Util.kt", "package a.two\n")
    assert Path(search.find(java_site("a/two/Util.kt"), [], [jar]).path).read_text() == "package a.two\n"
    assert search.find(java_site("a/one/Util.kt", 9), [], [jar]) == Found(
        None, f"one/Util.kt in {jar} is not shown: it has no line 9"
    )


@pytest.mark.parametrize(
    ("text", "package"),
    [
        ("/* package no; */ // package no\npackage a . b;", "a.b"),
        ('@file:JvmName("package no")\npackage a.`in`.größe\n\nimport x.y', "a.in.größe"),
        ("import a.b;\n/** In no package at all. */ class A {}", ""),
        pytest.param('"' + '\\"' * 30_000 + " package no\npackage a;", "a", id="unclosed"),
    ],
)
def test_the_declared_package_is_read_past_comments_and_annotations(text, package):
    assert declared_package(text.encode()) == package


@pytest.fixture(scope="module")
def scene_sites(core):
    session = Session(Target(CoreSource(str(core.path))), ())
    frames = (entry for thread in known_threads(session) for entry in walk(session, thread))
    return {each.site for each in frames if isinstance(each, ManagedFrame) and each.site.line}


def test_the_true_source_fits_every_frame(search, scene_sites):
    found = {search.find(site, [], [str(java.SOURCES)]) for site in scene_sites}
    assert {each.refusal for each in found} == {None}
    assert Found(str(java.SOURCES / "Scenes.java")) in found


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\n" + text,
        lambda text: "//\n" * 3 + text,
        lambda text: text.replace("innermost", "other"),
    ],
    ids=["one line", "three lines", "renamed"],
)
def test_a_java_file_that_the_line_table_contradicts_is_refused(search, scene_sites, tmp_path, edit):
    (tmp_path / "Scenes.java").write_text(edit((java.SOURCES / "Scenes.java").read_text(encoding="utf-8")))
    site = next(site for site in scene_sites if site.function == "Scenes.innermost")
    found = search.find(site, [], [str(tmp_path)])
    assert found.path is None
    assert f"{tmp_path}/Scenes.java is not shown: the class has " in found.refusal


@pytest.mark.parametrize("age", [-60, 60])
def test_a_java_file_that_is_newer_than_the_core_draws_a_warning(core, scene_sites, tmp_path, age):
    target = Target(CoreSource(str(core.path)))
    path = shutil.copy(java.SOURCES / "Scenes.java", tmp_path)
    os.utime(path, (core.path.stat().st_mtime - age,) * 2)
    site = next(site for site in scene_sites if site.function == "Scenes.innermost")
    assert SourceSearch(target).find(site, [], [str(tmp_path)]) == Found(path)
    assert any(f"{path} is newer than the core" in each for each in target.problems()) == (age < 0)
