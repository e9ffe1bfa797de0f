"""From bytecode to the developer's source: where maps are found, whether they fit, and what they say."""

import json
import zipfile

import pytest

import mixbt
from mixbt.formats.ark.abc import AbcFile
from mixbt.model.errors import TargetError
from mixbt.process.symbol_store import SymbolStore
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.scripts import Script
from mixbt.runtimes.ark.code.sources import Sources
from mixbt.runtimes.ark.runtime import attach
from tests.support import ark_files, cores, programs
from tests.support.ark import session
from tests.support.ark_files import PACKAGE_BASE, Method, Package
from tests.support.subjects import Launch

FILE, SOURCE = "entry|entry|1.0.0|src/main/ets/Index.ts", "entry/src/main/ets/Index.ets"
LOAD, CALL = bytes([0x42, 0, 0, 0]), bytes([0x29, 0])
# As in a release build, only calls have a column. Lines 2 to 5 each load a property and call it.
ROWS = [row for line in range(4) for row in ((6 * line, line + 2, 1), (6 * line + 4, line + 2, 13))]
# Then come a lone load, one on a line that is made from two of the source, and one that the compiler added.
ROWS += [(24, 6, 1), (28, 7, 1), (32, 8, 1)]
METHOD = Method("#*#i", tuple(ROWS), code=(LOAD + CALL) * 4 + LOAD * 3)
PLACES = {(1, 1): (10, 1), (6, 9): (60, 5), (7, 9): (70, 5), (7, 20): (71, 5)}
PLACES |= {
    (line, column): (10 * line + (column > 9), column) for line in range(2, 6) for column in (9, 13, 18)
}
MAPS = json.dumps({FILE: ark_files.source_map(SOURCE, PLACES)})


class App:
    def __init__(self, folder, extra_places=(), file=FILE, version=None, methods=(METHOD,)):
        abc = ark_files.abc(methods, file)
        image = abc.data[:12] + (version or abc.data[12:16]) + abc.data[16:]
        ark_files.hap(folder / "entry-default.hap", image)
        self.target = Target(Package(folder / "entry-default.hap", image), symbols=SymbolStore(extra_places))
        self.sources = Sources(self.target)
        self.method = Script(self.target, self.sources, PACKAGE_BASE).method(abc.methods[methods[0].name][0])

    def place(self, offset):
        site = self.method.site("interpreted", offset)
        return site.file, site.line


def test_code_with_no_column_has_its_own_statements_line(tmp_path):
    (tmp_path / "entry-sourceMaps.map").write_text(MAPS)
    app = App(tmp_path)
    lines = {0: 21, 4: 21, 6: 31, 24: 60, 28: None, 32: None, None: None}
    assert {offset: app.place(offset) for offset in lines} == {
        offset: (SOURCE, line) for offset, line in lines.items()
    }
    assert all(app.method.site("interpreted", offset).uncertain for offset in (28, 32))
    assert list(app.sources.status()) == [f"source map: {tmp_path}/entry-sourceMaps.map"]
    assert app.target.problems() == []


@pytest.mark.parametrize("is_extra", [False, True])
@pytest.mark.parametrize("name", ["sourceMaps.map", "entry/entry-sourceMaps.map", "app-symbol.zip"])
def test_maps_are_found_under_hvigors_names(tmp_path, name, is_extra):
    path = tmp_path / ("my symbols" if is_extra else "") / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("other/other-sourceMaps.map", MAPS.replace(SOURCE, "other.ets"))
            archive.writestr("entry/entry-sourceMaps.map", MAPS)
    else:
        path.write_text(MAPS)
    extra = path if name.endswith(".zip") else tmp_path / "my symbols"
    assert App(tmp_path, [str(extra)] if is_extra else []).place(4) == (SOURCE, 21)


def test_a_missing_map_is_asked_for(tmp_path):
    app = App(tmp_path)
    assert app.place(4) == (FILE, 2)
    assert ["put entry-sourceMaps.map" in problem for problem in app.target.problems()] == [True]


def test_the_map_of_another_build_is_passed_over(tmp_path):
    stale = {(line, column + 2 * (column > 9)): place for (line, column), place in PLACES.items()}
    (tmp_path / "entry-sourceMaps.map").write_text(json.dumps({FILE: ark_files.source_map(SOURCE, stale)}))
    app = App(tmp_path)
    assert app.place(4) == (FILE, 2)
    assert ["does not fit the bytecode" in problem for problem in app.target.problems()] == [True]
    (tmp_path / "sourceMaps.map").write_text(MAPS)
    assert App(tmp_path).place(4) == (SOURCE, 21)


def test_old_bytecode_does_not_pass_generated_lines_off_as_the_sources(tmp_path):
    assert App(tmp_path, file=SOURCE, version=bytes([9, 0, 0, 0])).place(4) == (SOURCE, None)


def test_obfuscated_names_are_restored_by_their_lines(tmp_path):
    (tmp_path / "entry-sourceMaps.map").write_text(MAPS)
    tables = {
        "MemberMethodCache": {"play:20:25": "i"},
        "IdentifierCache": {"Page#stop:30:35": "i", "#x": "i"},
    }
    (tmp_path / "nameCache.json").write_text(json.dumps({SOURCE: tables}), "utf-8-sig")
    method = App(tmp_path).method
    assert [method.site("interpreted", offset).function for offset in (4, 10, 16, None)] == [
        "play",
        "stop",
        "i",
        "i",
    ]


def test_a_variable_that_the_compiler_lists_twice_shows_once(tmp_path):
    app = App(tmp_path, methods=[Method("loop", variables=(("i", 0), ("i", 0)))])
    assert [name for name, _, _ in app.method.variables] == ["i"]


def test_every_method_that_shares_bytecode_is_found():
    abc = ark_files.abc([Method("first"), Method("second"), Method("third")])
    (first, code), (second, _), _ = abc.methods.values()
    data = bytearray(abc.data)
    data[second + 10 : second + 14] = data[first + 10 : first + 14]
    file = AbcFile(lambda offset, size: bytes(data[offset : offset + size]))
    assert [file.name(method) for method in file.methods_containing(code + 5)] == ["first", "second"]


@pytest.mark.parametrize(
    ("name", "content", "is_arks"),
    [
        *((f"scene.{ending}", b"Ogawa", False) for ending in ("abc", "an", "hap", "hsp")),
        ("app.abc", ark_files.abc([METHOD]).data, True),
    ],
    ids=["abc", "an", "hap", "hsp", "bytecode"],
)
def test_a_mapped_file_shows_the_vm_only_if_it_is_arks(tmp_path, name, content, is_arks):
    (tmp_path / name).write_bytes(content)
    core = cores.kernel_core(Launch([programs.compile_program("ark/maps_file.c"), tmp_path / name]))
    opened = session(core)
    assert (attach(opened.target, opened.lookup) is not None) == is_arks


def method_call(name_index, call=CALL):
    """`Global.method()`: the global is loaded at offset 0, the method at 8, and the call is at 16."""
    return bytes([0x3F, 0, name_index, 0, 0x61, 0, 0x60, 0]) + LOAD + bytes([0x61, 1, 0x60, 1]) + call


def test_an_attribute_has_its_own_line_though_old_bytecode_places_it_at_its_component(tmp_path, monkeypatch):
    monkeypatch.setattr(AbcFile, "operand_name", lambda _abc, _method, index: {7: "Row"}[index])
    (tmp_path / "entry-sourceMaps.map").write_text(MAPS)
    app = App(tmp_path, methods=[Method("f", ((0, 2, 9),), (("x", 0),), method_call(7))])
    assert [app.place(offset)[1] for offset in (0, 8, 16)] == [20, 21, 21]


@pytest.mark.parametrize("call", [CALL, bytes([0xDD, 0, 0, 0, 0])], ids=["callarg0", "callthis0withname"])
def test_a_methods_load_takes_the_column_of_its_call_past_arguments_on_other_lines(tmp_path, call):
    (tmp_path / "entry-sourceMaps.map").write_text(MAPS)
    rows = (0, 2, 1), (12, 3, 1), (16, 2, 13)
    assert App(tmp_path, methods=[Method("f", rows, code=method_call(0, call))]).place(8) == (SOURCE, 21)


def test_a_package_that_a_core_lacks_is_found_among_the_symbols_unless_there_is_doubt(tmp_path):
    (tmp_path / "entry.hap").write_bytes(b"signed")
    core = cores.kernel_core(Launch([programs.compile_program("ark/maps_file.c"), tmp_path / "entry.hap"]))
    (tmp_path / "entry.hap").rename(tmp_path / "entry-default-signed.hap")
    (tmp_path / "entry-default-unsigned.hap").write_bytes(b"other!")
    start = next(each.start for each in session(core).target.mappings if each.path.endswith("entry.hap"))
    with mixbt.open_core(core.path, symbols=[tmp_path]) as process:
        assert process.read(start, 6) == b"signed"
    (tmp_path / "entry-beta-signed.hap").write_bytes(b"second")
    with mixbt.open_core(core.path, symbols=[tmp_path]) as process:
        with pytest.raises(TargetError):
            process.read(start, 6)
        assert ["give only the target's own" in problem for problem in process.problems()] == [True]
