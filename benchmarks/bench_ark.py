"""Ark: a real recursion, and laid-out stacks and files of growing size. No other tool shows JS frames."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, at_most_seconds, at_most_times
from tests.support import ark, ark_files, cores, frontends
from tests.support.subjects import Core

DEPTH = 402
OVERFLOW = 260_000


def _laid_out(depth: int, methods: int, release: str = "5.0") -> Core:
    """The frames are spread over as many different methods as a real stack might have."""
    app = ark_files.abc([ark_files.Method(f"#*#f{number}") for number in range(methods)])
    names = [f"f{number}" for number in range(0, methods, methods // 100)]
    frames = [ark.frame("ASM_INTERPRETER", name, count=depth // len(names), app=app) for name in names]
    image = ark.file_of(app.data, "app.abc")
    return cores.kernel_core(ark.launch(release, "ASM_INTERPRETER_ENTRY", *frames, "LEAVE", image=image))


def _report(label: str, core: Core, frames: int) -> Command:
    argv = frontends.CLI.command_line(core, "mixbt stacks --json")
    return Command(label, argv, expect='"interpreted"', expect_count=frames)


def comparisons() -> Iterator[Comparison]:
    recursion = ark.Capture("7.0-asm-recursion").core()
    yield Comparison(
        "Ark, 402 real frames", _report("mixbt core", recursion, DEPTH), [], at_most_seconds(0.3)
    )

    small, deep = (
        _report("400 frames", _laid_out(400, 100), 400),
        _report("4,000", _laid_out(4000, 100), 4000),
    )
    yield Comparison("Ark, ten times the depth", deep, [small], at_most_times(10))
    tenth, whole = (_report(f"{n:,} frames", _laid_out(n, 100), n) for n in (OVERFLOW // 10, OVERFLOW))
    yield Comparison("Ark, an overflow against a tenth of it", whole, [tenth], at_most_times(11))
    overflow = _laid_out(OVERFLOW, 100)
    top = Command(
        "gdb, bt 20", frontends.GDB.command_line(overflow, "bt 20"), expect="[ark]", expect_count=10
    )
    yield Comparison("Ark, the top of an overflow", top, [], at_most_seconds(0.5))

    for title, release in (("through the heap", "5.0"), ("with no heap layout", "vendor")):
        few, many = (_report(f"{n:,} methods", _laid_out(400, n, release), 400) for n in (5000, 50_000))
        yield Comparison(f"Ark, ten times the methods, {title}", many, [few], at_most_times(10))
