"""The parsers of text: what `mixbt symbolize` reads, expressions, mangled names and .NET's descriptor."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from mixbt.api import arithmetic, paths
from mixbt.api.expressions import Scope
from mixbt.formats.dotnet.descriptor import read_descriptor
from mixbt.lookup import cpp_demangler
from mixbt.lookup.demangle import bare_name
from mixbt.model.errors import TargetError
from tests.support import processes, symbols, tools
from tests.support.damage_commands import Context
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


def _symbolize(data: bytes, options: str) -> None:
    context = Context(None, None)
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        context.run(f"mixbt symbolize {file.name} --debug-file-directory '' {options}")
    if context.refusals:
        raise TargetError(context.refusals[0])


def read_device_log(data: bytes) -> None:
    _symbolize(data, "")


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
        report["modules"] = report["modules"][:3]
        for stack in report.get("threads") or report["stacks"]:
            managed = [frame for frame in stack["frames"] if frame["runtime"] != "native"]
            stack["frames"] = stack["frames"][:2] + managed[:2]
        yield json.dumps(report).encode()


def read_expression(data: bytes) -> object:
    text = data.decode(errors="replace")
    with suppress(TargetError):
        arithmetic.with_numbers(Scope(()), text)
    return paths.parse(text)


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
