"""A warm SFrame lookup, against libsframe called from C."""

import random
import time
from array import array
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BenchmarkError, Comparison, SelfTimed, at_most_times
from mixbt.formats.elf.file import Elf
from mixbt.formats.tables import open_sframe
from tests.support import native, processes, programs, scratch, tools

LOOKUPS = 200_000
SOURCE = """#include <regex>
#include <future>
bool matches(const char *a, const char *b) {
  return std::async([=] { return std::regex_match(a, std::regex(b)); }).get();
}
"""


def library(optimisation: str) -> Path:
    folder = scratch.once("sframe", lambda folder: (folder / "regex.cpp").write_text(SOURCE))
    flags = ("-g0", optimisation, *native.sframe_flags(3))
    return programs.compile_library(folder / "regex.cpp", flags=flags, compiler="g++")


def comparison(path: Path) -> Comparison:
    elf = Elf.open(str(path))
    sframe, section, text = open_sframe(elf), elf.section(".sframe"), elf.section(".text")
    addresses = random.Random(1).choices(range(text.address, text.address + text.size), k=LOOKUPS)
    folder, binutils = scratch.new_folder("lookups"), tools.prefix("binutils246")
    (folder / "section").write_bytes(elf.section_data(".sframe"))
    (folder / "offsets").write_bytes(array("q", [address - section.address for address in addresses]))
    flags = ("-O2", f"-I{binutils}/include", binutils / "lib/libsframe.a")
    peer = programs.compile_program("native/sframe_lookups.c", flags=flags)
    rules = [rule for rule in map(sframe.rule_at, addresses) if rule]

    def ours() -> float:
        rule_at = sframe.rule_at
        start = time.process_time()
        for address in addresses:
            rule_at(address)
        return time.process_time() - start

    def libsframe() -> float:
        seconds, *answers = processes.run([peer, folder / "section", folder / "offsets"]).output.split()
        if list(map(int, answers)) != [len(rules), sum(rule.cfa.offset for rule in rules)]:
            raise BenchmarkError("libsframe found other rows")
        return float(seconds)

    title = f"{LOOKUPS:,} SFrame lookups in {len(sframe.functions):,} functions"
    return Comparison(
        title, SelfTimed("mixbt", ours), [SelfTimed("libsframe 2.46", libsframe)], at_most_times(2)
    )


def comparisons() -> Iterator[Comparison]:
    yield comparison(library("-O0"))
    yield comparison(library("-O2"))
