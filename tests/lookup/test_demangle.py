"""Rust names, and names that are made to exhaust a demangler."""

import re

import pytest

from mixbt.lookup import cpp_demangler
from mixbt.lookup.demangle import bare_name, demangle
from tests.support import cores, processes, programs, scratch, tools
from tests.support.subjects import Launch

# As rustc 1.95 mangles them.
RUST = {
    "_ZN1r10rust_entry28_$u7b$$u7b$closure$u7d$$u7d$17heea9f00671747f2cE": "r::rust_entry::{{closure}}",
    "_ZN60_$LT$r..store..Table$LT$T$GT$$u20$as$u20$r..store..Fetch$GT$5fetch17h7bc8fe302db5fefbE": (
        "<r::store::Table<T> as r::store::Fetch>::fetch"
    ),
    "_RNCNvCs2OpA4fNwd7R_1r10rust_entry0B3_": "r::rust_entry::{closure#0}",
    "_RNvXNtCs2OpA4fNwd7R_1r5storeINtB2_5TablemENtB2_5Fetch5fetchB4_": (
        "<r::store::Table<u32> as r::store::Fetch>::fetch"
    ),
}


def doubling_cpp(levels):
    """Each parameter is a pair of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1f1PIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:levels])


def doubling_rust(levels):
    """Each generic argument is a pair of the one before, by references to its offset in base 62."""
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name, start = "INvC1a1fThhE", 8
    for _ in range(levels):
        high, low = divmod(start - 1, 62)
        start = len(name)
        name += "T" + f"B{digits[high]}{digits[low]}_" * 2 + "E"
    return f"_R{name}E"


@pytest.fixture(autouse=True)
def fresh_budget(monkeypatch):
    monkeypatch.setattr(cpp_demangler, "_overruns", [])


@pytest.mark.parametrize(("symbol", "name"), RUST.items())
def test_rust_names(symbol, name):
    assert demangle(symbol) == bare_name(symbol) == demangle(f"{symbol}.llvm.123") == name


def test_names_that_double_are_read_while_they_are_small():
    assert demangle(doubling_cpp(1)) == "f(P<int, int>, P<P<int, int>, P<int, int> >)"
    assert demangle(doubling_rust(1)) == "a::f::<(u8, u8), ((u8, u8), (u8, u8))>"
    symbol = doubling_cpp(9)
    assert demangle(symbol) == processes.run([tools.program("c++filt"), symbol]).output.strip()


def test_every_front_end_reads_names_and_leaves_the_exhausting_ones_mangled(frontend):
    names = [doubling_cpp(9), *RUST, doubling_rust(5)]
    # The debuggers' own demanglers are not bounded, so only the shell gets the worst.
    if frontend.name == "cli":
        names += [doubling_cpp(36), doubling_rust(60), "_R" + "Nv" * 2000 + "C1a" + "1b" * 2000]
    lines = ["void f0(void) { *(volatile int *)0 = 0; }"]
    for number, name in enumerate(names, 1):
        lines.append(f'void f{number}(void) asm("\\"{name}\\""); void f{number}(void) {{ f{number - 1}(); }}')
    lines.append(f"int main(void) {{ f{len(names)}(); }}")
    folder = scratch.once(
        "names", lambda folder: (folder / "names.c").write_text("\n".join(lines)), key=names
    )
    core = cores.kernel_core(Launch([programs.compile_program(folder / "names.c", flags=("-O0", "-g0"))]))

    shown = re.findall(r"^#\d+ +\w+ in (.*?) \(\)", frontend.run(core, "mixbt stacks"), re.MULTILINE)

    assert shown[1 : 2 + len(RUST)] == [demangle(names[0]), *RUST.values()]
    assert shown[3 + len(RUST) : len(names) + 1] == names[2 + len(RUST) :]
