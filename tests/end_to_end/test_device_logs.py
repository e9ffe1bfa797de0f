"""`mixbt symbolize` on OpenHarmony's logs. The libraries are real, and LLVM's symbolizer is their oracle."""

import json
import random
import re
import zipfile

import pytest

from mixbt.formats import device_log
from mixbt.formats.elf.file import Elf
from tests.support import ark_files, native, processes, programs, symbols, tools
from tests.support.ark_files import Method
from tests.support.symbols import mixbt

LIBRARY = "/data/storage/el1/bundle/libs/arm64/libcodec.so"
SYSTEM = f"/system/lib/ld-musl-aarch64.so.1(std::f(int (*)())+236)({'6b' * 16})"
FILE, SOURCE = "entry|entry|1.0.0|src/main/ets/Index.ts", "entry/src/main/ets/Index.ets"
PLACES = {
    (line, column): (10 * line + (column > 9), column) for line in range(2, 6) for column in (9, 13, 18)
}
PLACES[6, 9] = 60, 5
HILOG = "03-27 14:22:00.421 27238 27831 E C02d11/DfxFaultLogger: "


def write_maps(path, places=PLACES, file=FILE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({file: ark_files.source_map(SOURCE, places)}))


def symbolize(log, *places):
    return mixbt(
        "symbolize", "-", "--symbols", *places, stdin=log if isinstance(log, bytes) else log.encode()
    )


def llvm_frames(library, addresses):
    output = processes.run(
        [tools.llvm("llvm-symbolizer"), "--output-style=JSON", "-e", library, *map(hex, addresses)]
    )
    return [
        [(frame["FunctionName"], frame["Line"]) for frame in answer["Symbol"]]
        for answer in json.loads(output.output)
    ]


@pytest.mark.parametrize(
    ("triple", "step", "form"),
    [("x86_64", 1, "{:016x}"), ("aarch64", 4, "{:016x}"), ("armv7a", 4, "{:08x}"), ("thumbv7a", 2, "{:08x}")],
)
def test_every_instruction_has_llvms_functions_and_lines(triple, step, form):
    is_thumb = triple == "thumbv7a"
    flags = (f"--target={triple}-linux-musleabi", "-nostdlib", "-fuse-ld=lld", *["-mthumb"] * is_thumb)
    library = symbols.library(*flags, compiler="clang")
    text = Elf.open(str(library)).section(".text")
    addresses = range(text.address, text.address + text.size, step)
    # The device leaves the lowest bit of a Thumb address set.
    pcs = [form.format(address | is_thumb) for address in addresses]
    log = "".join(f"#01 pc {pc} {LIBRARY}({symbols.build_id(library)})\n" for pc in pcs)
    result = symbolize(log, library)
    blocks = result.output.split("#01 pc ")[1:]
    ours = [[(name, int(line)) for name, line in re.findall(r"(\w+) at \S+:(\d+)", each)] for each in blocks]
    # LLVM gives padding and constants no name or no line.
    pairs = [pair for pair in zip(ours, llvm_frames(library, addresses), strict=True) if all(pair[1][0])]
    assert ([pair for pair in pairs if pair[0] != pair[1]], result.warnings) == ([], [])
    assert (symbols.FRAMES[:2],) * 2 in pairs


def test_code_that_the_compiler_has_merged_has_no_line(tmp_path):
    source = tmp_path / "merged.c"
    source.write_text(
        "void stop(void);\nvoid check(int a) {\nif (a == 1)\nstop();\nelse if (a == 9)\nstop();\n}\n"
    )
    library = programs.compile_library(source, flags=("-O2", "-Wl,--build-id"), compiler="clang")
    start = native.symbol_address(library, "check")
    merged = start + llvm_frames(library, range(start, start + 32)).index([("check", 0)])
    frame = f"#00 pc {merged:016x} {LIBRARY}({symbols.build_id(library)})"
    assert symbolize(frame, library).output.splitlines() == [frame, "    check"]


@pytest.fixture
def crash(tmp_path):
    """A log, and what it should become with the symbols in tmp_path."""
    library = symbols.library()
    start = native.symbol_address(library, "decode_row")
    fault = start + llvm_frames(library, range(start, start + 40)).index(symbols.FRAMES[:2])
    write_maps(tmp_path / "entry/entry-sourceMaps.map")
    (tmp_path / "nameCache.json").write_text(json.dumps({SOURCE: {"MemberMethodCache": {"pay:20:25": "i"}}}))
    with zipfile.ZipFile(tmp_path / "app-symbol.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(library, "entry/arm64-v8a/libcodec.so")
    log = [
        "Module name:com.example.shop",
        "Tid:7, Name:主线程\u3000\tmain",
        f"#00 pc {fault:016x} {LIBRARY}({symbols.build_id(library)})",
        f"#01 at i ({FILE}:2:13)",
        f"#02 at i ({FILE}:6:1)",
        f"#03 pc 00000000001bb0b4 {SYSTEM}",
        "Registers:",
    ]
    (inner, inner_line), (outer, outer_line) = symbols.FRAMES[:2]
    filled = [
        *log[:3],
        f"    {inner} at {symbols.SOURCE}:{inner_line} (inlined)",
        f"    {outer} at {symbols.SOURCE}:{outer_line}",
        f"#01 at pay entry ({SOURCE}:21:13)",
        f"#02 at i entry ({SOURCE}:60:5)",
        *log[5:],
    ]
    return log, filled


@pytest.mark.parametrize(
    ("prefix", "end", "encoding"),
    [
        ("", "\n", "utf-8"),
        ("", "\r\n", "utf-8-sig"),
        ("", "\r\r\n", "utf-16"),
        (HILOG, "\n", "utf-8"),
        ("\t  ", "\r\n", "utf-16-be"),
    ],
)
def test_a_log_comes_back_filled_in_however_it_was_passed_on(tmp_path, crash, prefix, end, encoding):
    log, filled = crash
    result = symbolize("".join(prefix + line + end for line in log).encode(encoding), tmp_path)
    assert result.output.splitlines() == [prefix + line for line in filled]
    assert result.warnings == [f"missing: /system/lib/ld-musl-aarch64.so.1 with build ID {'6b' * 16}"]
    assert symbolize(result.output, tmp_path).output == result.output


@pytest.mark.parametrize("symbol", ["", "in row(int (*)(char))+0x8"])
def test_a_sanitizers_frames_are_filled_in(tmp_path, crash, symbol):
    log, filled = crash
    offset, build_id = int(log[2].split()[2], 16), symbols.build_id(symbols.library())
    frame = f"#0 {0x5EC33C0000 + offset:#x} {symbol} (/my app/libc++.so+{offset:#x}) (BuildId: {build_id})"
    assert symbolize(frame, tmp_path)[1:] == ("\n".join([frame, *filled[3:5], ""]), [])


@pytest.mark.parametrize("count", [1, 2])
def test_a_stack_in_a_json_string_stays_json(tmp_path, crash, count):
    log, filled = crash
    native_frame = f"{log[2]} [{filled[3].strip()}; {filled[4].strip()}]"
    result = symbolize(json.dumps({"stack": "\n".join([log[3], log[2]] * count)}), tmp_path)
    assert json.loads(result.output) == {"stack": "\n".join([filled[5], native_frame] * count)}
    assert symbolize(result.output, tmp_path).output == result.output


def test_an_address_outside_the_library_is_reported():
    frame = f"#00 pc 00000000ffffff00 {LIBRARY}({symbols.build_id(symbols.library())})\n"
    warning = f"frames that lie outside the code of {LIBRARY} stay as they are"
    assert symbolize(frame, symbols.library())[1:] == (frame, [warning])


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (symbols.SAMPLE_LOG.encode(), "a device's log"),
        (symbols.SAMPLE_LOG.encode("utf-16"), "a device's log"),
        (b'{"format": 1, "threads": []}', "a saved report"),
    ],
)
def test_what_is_given_in_place_of_a_core_is_sent_to_symbolize(tmp_path, content, kind):
    (tmp_path / "crash").write_bytes(content)
    expected = f"{tmp_path}/crash is {kind}; `mixbt symbolize` reads those"
    assert mixbt("why", tmp_path / "crash") == (1, "", [expected])


def test_a_frame_that_is_cut_short_stays_as_it_was(tmp_path, crash):
    cut = [line[:length] for line in crash[0][2:4] for length in range(len(line))]
    assert symbolize("\n".join(cut), tmp_path).output.splitlines() == cut


def test_files_of_another_build_are_not_used(crash):
    log, _ = crash
    result = symbolize("\n".join([*log, f"#04 pc 00001100 {LIBRARY}"]), symbols.library("-O1"))
    assert result.output.splitlines()[:-1] == log
    causes = ["no build ID", "missing: the source map of entry", "is of another build", "missing: /system"]
    assert [cause in line for cause, line in zip(causes, result.warnings, strict=True)] == [True] * 4


def test_the_logs_text_cannot_act_on_a_terminal(tmp_path):
    assert symbolize(b"\x1b[32mName:\x1b[2J\xff\x1b[0m\n", tmp_path).output == "Name:\\x1b[2J\\xff\n"


def test_no_line_is_chosen_among_several(tmp_path):
    write_maps(tmp_path / "a/sourceMaps.map")
    write_maps(tmp_path / "b/sourceMaps.map", PLACES | {(3, 13): (99, 1)})
    log = [f"    at f ({FILE}:{place})" for place in ("2:1", "3:13", "4:13")]
    result = symbolize("\n".join(log), tmp_path)
    assert result.output.splitlines() == [*log[:2], f"    at f entry ({SOURCE}:41:13)"]
    assert [line.rpartition(", lines ")[2] for line in result.warnings] == ["20, 21", "30, 31, 99"]


def test_old_positions_are_mapped_only_where_the_log_calls_them_raw(tmp_path):
    write_maps(tmp_path / "sourceMaps.map", file=SOURCE)
    frame, banner = f"    at f ({SOURCE}:2:13)", "Cannot get SourceMap info, dump raw stack:"
    result = symbolize("\n".join([frame, banner, "Stacktrace:", frame, "HiLog:", frame]), tmp_path)
    assert result.output.splitlines()[::5] == [frame, frame]
    assert result.output.splitlines()[3] == f"    at f entry ({SOURCE}:21:13)"


@pytest.mark.parametrize("has_maps_inside", [False, True])
@pytest.mark.parametrize(
    ("header", "frame", "cause"),
    [
        ("VersionCode:7", "pay (%s:2:13)", None),
        ("VersionCode:8", "pay (%s:2:13)", "whose versionCode is 7, not 8"),
        ("Module name:com.example.bank", "pay (%s:2:13)", "whose bundleName is com.example.shop"),
        ("", "pay (%s:2:18)", "which has no pay at 2:18"),
        ("", "refund (%s:2:13)", "which has no refund at 2:13"),
    ],
)
def test_a_package_shows_whether_a_map_is_the_logs(tmp_path, has_maps_inside, header, frame, cause):
    method = Method("#*#pay", tuple((2 * n, n + 2, 13) for n in range(4)), code=bytes([0x29, 0]) * 4)
    write_maps(tmp_path / "entry-sourceMaps.map")
    with zipfile.ZipFile(tmp_path / "entry.hap", "w") as package:
        package.writestr(
            "module.json", json.dumps({"app": {"bundleName": "com.example.shop", "versionCode": 7}})
        )
        package.writestr("ets/modules.abc", ark_files.abc([method], FILE).data)
        if has_maps_inside:
            package.write(tmp_path / "entry-sourceMaps.map", "ets/sourceMaps.map")
    log = f"{header}\n    at {frame % FILE}\n"
    result = symbolize(log, tmp_path / "entry.hap" if has_maps_inside else tmp_path)
    if cause is None:
        assert result[1:] == (f"{header}\n    at pay entry ({SOURCE}:21:13)\n", [])
    else:
        assert (result.output, [cause in line for line in result.warnings]) == (log, [True])


def test_raw_positions_in_a_saved_report_are_mapped(tmp_path):
    write_maps(tmp_path / "entry-sourceMaps.map")
    frame = {"runtime": "ark", "kind": "interpreted", "function": "f", "file": FILE, "line": 2, "column": 13}
    saved = {"format": 1, "modules": [], "threads": [{"frames": [frame]}]}
    filled = json.loads(symbolize(json.dumps(saved), tmp_path).output)
    assert filled["threads"][0]["frames"] == [frame | {"file": SOURCE, "line": 21}]


def test_frames_are_found_only_within_their_text():
    generator = random.Random(1)
    for _ in range(2000):
        start, end = sorted(generator.sample(range(len(symbols.SAMPLE_LOG)), 2))
        lines = (symbols.SAMPLE_LOG[:start] + symbols.SAMPLE_LOG[end:]).split("\n")
        for index, found in device_log.script_frames(lines).items():
            assert all(re.fullmatch(r"at .*\)", lines[index][each.start : each.end]) for each in found)
        for line in lines:
            for frame in device_log.native_frames(line):
                assert frame.build_id is None or line[: frame.end].endswith(f"{frame.build_id.hex()})")
