"""Ark's file formats: real files against their sources, round trips, and seeded damage."""

import json
import random

import pytest

from mixbt.formats.ark.abc import display_name
from mixbt.formats.ark.an import AnFile
from mixbt.formats.ark.bytecode import argument_copies, environment_names, instructions, stores
from mixbt.formats.ark.source_map import SourceMap, SourceMaps, read_source_maps
from mixbt.formats.ark.stack_maps import BYTECODE_OFFSET, INLINED_METHOD, CallSites, Encoding
from mixbt.formats.stored_file import StoredFile
from mixbt.model.arch import WORD_MASK, X86_64
from mixbt.model.rules import ABSOLUTE, Location, stored_at
from mixbt.model.stack_maps import Reference
from tests.support import ark, ark_files
from tests.support.ark import Capture
from tests.support.ark_files import FP, CallSite, Function
from tests.support.ark_samples import open_abc, random_sites, read_abc
from tests.support.mutations import count_refusals


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("#*#leaf", "leaf"),
        ("#~@0>#area^1", "area"),
        ("#*#", "anonymous"),
        ("", "anonymous"),
        ("a^b#c", "a^b#c"),
    ],
)
def test_display_name(raw, shown):
    assert display_name(raw) == shown


@pytest.mark.parametrize("case", ark.all_captures())
def test_real_abc_files(case):
    capture = Capture(case)
    abc = open_abc(next(capture.folder.glob("*.abc")).read_bytes())
    frames = [frame for frame in capture.case["ark_frames"] if "method_id" in frame]
    assert frames
    for frame in frames[:12]:
        method = abc.method(frame["method_id"])
        assert abc.methods_containing(method.code_start + frame["bytecode_offset"]) == [method]
        assert (abc.name(method), f"L{abc.record(method)};") == (frame["raw_name"], frame["record"])
        # The sizes of all instructions must add up, and every line must start at one.
        starts = {offset for offset, _ in instructions(abc.bytecode(method))}
        assert {offset for offset, _ in abc.debug_info(method).lines} <= starts | {method.code_size}


def test_abc_round_trip():
    rng = random.Random(1)
    methods = [
        ark_files.Method(
            f"名😀{number}",
            tuple((offset, rng.randint(1, 99_999), rng.randint(1, 999)) for offset in range(0, 64, 7)),
            (("x", 1),),
        )
        for number in range(200)
    ]
    built = ark_files.abc(methods, "src/a b.ts", "com.app/entry")
    abc = open_abc(built.data)
    for written in methods:
        start = built.methods[written.name][1]
        (method,) = abc.methods_containing(start + 63)
        info = abc.debug_info(method)
        assert (abc.name(method), abc.record(method)) == (written.name, "com.app/entry")
        assert abc.source_file(method, info) == "src/a b.ts"
        assert [(at, info.line(at + 1), info.column(at + 1)) for at, _, _ in written.rows] == list(
            written.rows
        )
        assert abc.methods_containing(start - 1) == abc.methods_containing(start + 64) == []


def test_prologue_with_an_environment():
    prologue = bytes.fromhex("b6050d00 44c0 600d 3d30 450511 8f00010201")
    assert environment_names(prologue) == 13
    assert argument_copies(prologue) == {12: 0, 17: 5, 258: 256}


def test_source_map_round_trip():
    rng = random.Random(2)
    positions = {
        (rng.randint(1, 300), rng.randint(1, 200)): (rng.randint(1, 9999), rng.randint(1, 200))
        for _ in range(900)
    }
    source_map = SourceMap(ark_files.source_map("a.ets", positions))
    assert {place: source_map.original(*place)[1:] for place in positions} == positions


def test_source_map_between_segments():
    fields = ark_files.source_map("a.ets", {(2, 5): (20, 1), (2, 9): (21, 2), (4, 3): (40, 3)})
    original = SourceMap(fields | {"sourceRoot": "src"}).original
    assert original(2, 8) == original(2, None) == ("src/a.ets", 20, 1)
    assert original(4, None) == original(4, 1) == original(4, 80) == ("src/a.ets", 40, 3)
    assert original(1, 1) is original(3, None) is original(5, 1) is None


def test_source_map_with_a_negative_column():
    assert SourceMap({"sources": ["a.ets"], "mappings": "DAAA"}).original(1, None) == ("a.ets", 1, 1)


def test_a_single_map_serves_only_its_own_file():
    fields = ark_files.source_map("a.ets", {(1, 1): (7, 1)}) | {"file": "a.js"}
    maps = SourceMaps(json.dumps(fields).encode())
    assert maps.map_of("out/a.js").original(1, 1) == ("a.ets", 7, 1)
    assert maps.map_of("b.js") is None


def expected_references(site):
    references = []
    for base, derived in site.pairs:
        references.append(Reference(stored_at(*base)))
        references += [Reference(stored_at(*derived), stored_at(*base))] * (derived != base)
    return tuple(dict.fromkeys(references))


def as_location(value):
    return stored_at(*value) if isinstance(value, tuple) else Location(ABSOLUTE, value & WORD_MASK)


@pytest.mark.parametrize("release", ark_files.ENCODINGS)
@pytest.mark.parametrize(
    "stubs", [(), (Function("RTStub_CallRuntime", 9, 16),)], ids=["application", "stubs"]
)
def test_an_round_trip(release, stubs):
    rng = random.Random(3)
    modules = [
        ([Function(f"f{number}", number, 0)], random_sites(rng)) for number in range(2 if stubs else 1)
    ]
    data, texts = ark_files.an(release, modules, stubs)
    file = AnFile(data, "x.an")
    assert file.encoding is ark_files.ENCODINGS[release]
    written = [
        (text + site.offset, site) for text, (_, sites) in zip(texts, modules, strict=True) for site in sites
    ]
    assert [(each.address, each.references, each.values, each.saved) for each in file] == [
        (
            address,
            expected_references(site),
            tuple((f"deopt v{number}", as_location(value)) for number, value in site.deopts),
            ((3, stored_at(FP, -48)),),
        )
        for address, site in written
    ]
    assert file.stack_map_at(texts[0] + 300) is None
    if release != "3.2":
        names = ["f0", "f1", stubs[0].name] if stubs else ["f0"]
        assert [file.symbol(each) for each in file.functions()] == names


@pytest.mark.parametrize(
    ("encoding", "deopts", "levels"),
    [
        (Encoding.FIXED, ((-4, 5), (-3, 6)), [{"env": 5, BYTECODE_OFFSET: 6}]),
        (
            Encoding.PAIRED,
            ((-73, 8), (-64, 7), (-1, 6)),
            [{BYTECODE_OFFSET: 6}, {INLINED_METHOD: 7}, {INLINED_METHOD: 8}],
        ),
        (
            Encoding.FLAGGED,
            ((-5, 7), (-4, 6), (-1, 1), (7, 9)),
            [{BYTECODE_OFFSET: 6}, {BYTECODE_OFFSET: 7, 3: 9}],
        ),
    ],
)
def test_deopt_ids(encoding, deopts, levels):
    site = CallSites(ark_files.stack_maps([CallSite(4, (), deopts)], encoding), encoding, X86_64).at(4)
    assert [{key: place.offset for key, place in level.items()} for level in site.levels] == levels


def damaged(data, seed, count, area=None):
    rng = random.Random(seed)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(rng.randint(1, 6)):
            at = rng.choice(area or range(len(data)))
            piece = rng.choice((rng.randbytes(1), b"\xff" * 4, bytes(4), b"\xff\xff\xff\x7f"))
            copy[at : at + len(piece)] = piece
        yield bytes(copy[: rng.randrange(len(copy))] if rng.random() < 0.1 else copy)


def test_damaged_abc():
    data = (Capture("7.0-asm-values").folder / "values.abc").read_bytes()
    assert 0 < count_refusals(read_abc, damaged(data, 4, 1000)) < 1000


@pytest.mark.parametrize("release", ["3.2", "4.0", "6.0"])
def test_damaged_an(release):
    def read(data):
        file = AnFile(data, "x.an")
        return list(file), [file.symbol(function) for function in file.functions()]

    module = [Function("f", 1, 0)], random_sites(random.Random(5))[:5]
    data, _ = ark_files.an(release, [module] * 2, [Function("g", 2, 0)])
    area = [index for index, byte in enumerate(data) if byte]
    assert 0 < count_refusals(read, damaged(data, 6, 500, area)) < 500


def test_damaged_source_maps(tmp_path):
    def read(data):
        found = SourceMaps(data).map_of("a.ts")
        return found and [found.original(line, column) for line in range(1, 6) for column in (None, 4)]

    def read_package(data):
        path.write_bytes(data)
        return read_source_maps(StoredFile(str(path), ("ets/sourceMaps.map",)))

    maps = {"a.ts": ark_files.source_map("a.ets", {(line, line): (99 - line, 700) for line in range(1, 40)})}
    text = json.dumps(maps).encode()
    rng = random.Random(7)
    retyped = (
        text[:at] + rng.choice((b"/", b",", b";", b"[", b"1")) + text[at + 1 :] for at in range(len(text))
    )
    assert 0 < count_refusals(read, retyped) < len(text)
    path = tmp_path / "a.hap"
    ark_files.hap(path, b"PANDA", maps)
    package = path.read_bytes()
    assert (
        0
        < count_refusals(read_package, damaged(package, 8, 300, range(len(package) - 500, len(package))))
        < 300
    )


def test_stores_name_the_register_that_is_written():
    code = bytes.fromhex("4480 6005 6107 450a0b 8f01010202")
    assert list(stores(code)) == [(0, 0), (4, 7), (6, 10), (9, 0x101)]
