"""The parsers of text: what `mixbt symbolize` reads, expressions, and names and text from a target."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from fuzz.containers import run_on
from mixbt.api import arithmetic, paths
from mixbt.api.expressions import Scope
from mixbt.formats.dotnet.descriptor import read_descriptor
from mixbt.languages.dotnet import generics
from mixbt.languages.java import kotlin
from mixbt.languages.java.sources import declared_package
from mixbt.lookup import cpp_demangler
from mixbt.lookup.demangle import bare_name
from mixbt.model.errors import TargetError
from mixbt.process.maps import parse_maps
from mixbt.runtimes.ark.exceptions import recorded_sites
from tests.support import ark_files, native, processes, scratch, symbols, tools
from tests.support.damage_cores import CORES

EXPRESSIONS = (
    b'a.b[c[1]]["k\\n"]',
    b"T@0x10.x",
    b"A.Cache<List<int[]>>.B::n[1, -2].size()",
    b"$1 + a == 'c'",
)
SYMBOLS = (
    b"_ZNKSt6vectorIiSaIiEE4sizeEv",
    b"_ZN2ns1fIiEET_RKS1_.cold@V1",
    b"_ZN1AltIiEEbT_",
    b"_ZZ4mainENKUliE_clEi",
    b"_Z1fIJicEEvDpT_",
    b"_ZN1r10rust_entry28_$u7b$$u7b$closure$u7d$$u7d$17heea9f00671747f2cE",
    b"_RNvXNtCs2OpA4fNwd7R_1r5storeINtB2_5TablemENtB2_5Fetch5fetchB4_",
)
TARGET_TEXTS = (
    b"1000-2000 r-xp 00001000 08:01 7   /lib/a\\012b.so (deleted)\n3000-4000 rw-p 0 00:00 0\n",
    b"    at pay entry (entry/Index.ets:7:1)\n    at (a.js:?)",
    b"Shop.Cache`2[System.Int32,List`1[System.String]]",
    b'/* a */ @file:Name("b\\"") // c\npackage shop . `in`;',
    b"add-WZ4Q5Ns$default kotlin/collections/UArraysKt",
)
SCRIPT, SOURCE = "entry|entry|1.0.0|src/main/ets/Index.ts", "entry/src/main/ets/Index.ets"


@cache
def _symbols() -> Path:
    """A folder with the library and the source map that the seeds name, so that frames are filled in."""
    folder = scratch.new_folder("symbols")
    shutil.copy(symbols.library(), folder)
    places = {(57, column): (5, column) for column in (9, 79, 90)}
    (folder / "entry-sourceMaps.map").write_text(json.dumps({SCRIPT: ark_files.source_map(SOURCE, places)}))
    (folder / "nameCache.json").write_text(json.dumps({SOURCE: {"MemberMethodCache": {"buy:4:6": "pay"}}}))
    return folder


def _symbolize(data: bytes, options: str) -> None:
    run_on(data, f"mixbt symbolize {{}} --debug-file-directory '' --symbols {_symbols()} {options}")


def read_device_log(data: bytes) -> None:
    _symbolize(data, "")


def device_logs() -> Iterable[bytes]:
    """Frames of each form, and one that the symbols know: on a line of its own, and in a JSON string."""
    address = native.symbol_address(symbols.library(), "decode_row") + 8
    frame = f"#00 pc {address:016x} /data/libcodec.so({symbols.build_id(symbols.library())})"
    return [log.encode() for log in (symbols.SAMPLE_LOG, frame, json.dumps({"log": f"{frame}\n{frame}"}))]


def read_saved_report(data: bytes) -> None:
    _symbolize(data, "--brief")


def saved_reports() -> Iterable[bytes]:
    """Of the first release, of a crash, a deadlock and scripts, and of samples. Each is cut down."""
    yield (tools.CHECKOUT / "tests/end_to_end/first_release_report.json").read_bytes()
    runs = [
        symbols.mixbt("why", symbols.core(), "--json"),
        symbols.mixbt("why", CORES["python 3.14 deadlock"].make().path, "--json"),
        symbols.mixbt("core", CORES["ark 7.0-asm-values"].make().path, "--json", "--full"),
    ]
    with processes.running(["sh", "-c", "echo ready; read line"]) as process:
        runs.append(symbols.mixbt("pid", process.pid, "--json", "--samples", 2))
    for run in runs:
        report = json.loads(run.output)
        report["modules"] = [each for each in report["modules"] if each["name"].startswith("libc")]
        for stack in report.get("threads") or report["stacks"]:
            managed = [frame for frame in stack["frames"] if frame["runtime"] != "native"]
            stack["frames"] = stack["frames"][:2] + managed[:2]
        yield json.dumps(report).encode()


def read_expression(data: bytes) -> object:
    text = data.decode(errors="replace")
    with suppress(TargetError):
        arithmetic.with_numbers(Scope(()), text)
    return paths.parse(text)


def read_target_text(data: bytes) -> None:
    """Mappings, a JS error's stack, .NET's and Kotlin's names, and the head of a Java source file."""
    text = data.decode(errors="replace")
    _ = parse_maps(data), list(recorded_sites(text)), declared_package(data)
    _ = generics.fits(generics.runtime_name(text.split(".")), text), generics.split(text)
    _ = kotlin.names_value_classes([data]), kotlin.typed_arguments((), text, True)


def read_symbol(data: bytes) -> object:
    cpp_demangler.demangle_cpp.cache_clear()
    return bare_name(data.decode(errors="replace"))


def read_clr_descriptor(data: bytes) -> object:
    try:
        descriptor = json.loads(data)
    except (ValueError, RecursionError):
        raise TargetError("it is no JSON") from None
    return read_descriptor(descriptor, (0, 0x1000))


def clr_descriptors() -> Iterable[bytes]:
    types = {"Thread": {"Id": 16, "Frame": [8, "pointer"]}}
    variables = {"Store": [[1], "pointer"], "Domain": [[0]], "InlinedCallFrameIdentifier": ["0x1", "nuint"]}
    return [json.dumps({"types": types, "globals": variables}).encode()]
