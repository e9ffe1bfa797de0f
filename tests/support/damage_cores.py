"""The real cores that `make damage` spoils, and what each is there for."""

import signal
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from tests.support import (
    ark,
    cores,
    dotnet,
    frontends,
    j9_captures,
    java,
    minidumps,
    native,
    planted,
    processes,
    programs,
    python,
    qemu,
    scratch,
    tools,
    views,
)
from tests.support.subjects import Core, Launch


class Case(NamedTuple):
    make: Callable[[], Core]
    # The command that gets every other input, and some text that it must print of the sound core.
    focus: str = "stacks"
    shows: str = ""
    # What `print` is asked for, besides the variables of the frames.
    expressions: Callable[[Core], Iterable[str]] = lambda _: ()
    debuggers: tuple = frontends.DEBUGGERS


def _ark(name):
    is_foreign = name.endswith(("aarch64", "arm"))
    debuggers = frontends.AARCH64_DEBUGGERS if is_foreign else frontends.DEBUGGERS
    return Case(lambda: ark.Capture(name).core(), debuggers=debuggers)


def _j9(name, *focus):
    return Case(lambda: j9_captures.Capture(name).with_standin, *focus)


def _dotnet_crash(program, version):
    env = dotnet.plugin_environment() if program == "Scenes" else None
    return cores.kernel_core(dotnet.launch(program, "crash", version=version, env=env))


def _hotspot_crash(vm, program):
    carriers = ["-Djdk.virtualThreadScheduler.parallelism=6"] if program == "Virtual" else ()
    return java.crash_core(vm, program, options=carriers)


def _python_tasks():
    """A core with no signal, since `why` leaves tasks out after a crash."""
    return _kept("python tasks", partial(python.running, 14, "tasks.py"), cores.gcore)


def _python_core(minor, script, ready=None):
    return cores.kernel_core(python.launch(minor, script), ready=ready)


def _kept(key, start, dump):
    """The core that `dump` makes of the program that `start` runs, made once a run."""

    def make(folder):
        with start() as process:
            core = dump(process)
        core.path.rename(folder / "core")
        (folder / "exe").symlink_to(core.exe)
        (folder / "output").write_text(core.output, encoding="utf-8")

    folder = scratch.once("kept", make, key)
    return Core(folder / "core", (folder / "exe").resolve(), output=(folder / "output").read_text("utf-8"))


def _deadlocked(argv):
    """The kernel's core of a program, once it has a deadlock."""

    def dump(process):
        planted.wait_until(process.pid, lambda seen: any(each.kind == "deadlock" for each in seen.findings()))
        process.popen.send_signal(signal.SIGABRT)
        process.popen.wait(processes.TIME_LIMIT)
        return Core(next(process.log.with_suffix("").glob("core*")), argv[0], output=process.output)

    return _kept(argv, partial(processes.running, [*planted.ALLOW_CORES, *argv]), dump)


def _java_deadlock(vm, mode):
    plan = planted.random_plan(vm, planted.JAVA_KINDS, virtual=vm >= 25)
    return _deadlocked(planted.java_argv(vm, "Planted", *plan, options=planted.MODES[mode]))


def _dotnet_dump(version, start, *words):
    dump = partial(dotnet.createdump, kind="heap", version=version)
    return _kept((start.__name__, version, words), partial(start, version, *words), dump)


def _dotnet_waits(version, *words):
    return dotnet.running(
        dotnet.command([tools.dotnet(version), dotnet.assembly("Waits", support=False), *words])
    )


def _arm_core():
    flags = ("-static", "-O2", "-g0", "-funwind-tables")
    program = programs.compile_program("native/scenes.c", flags=flags, compiler=f"{qemu.ARM_CROSS}gcc")
    return qemu.crash_core([program, "abort"], cpu=qemu.ARM_CPU, root=qemu.ARM_ROOT)


def _ark_minidump():
    core = ark.Capture("7.0-asm-callbacks").core()
    return minidumps.with_maps(minidumps.saved(core, "full"), minidumps.maps_text(core))


def _views_and(static, paths):
    """Each collection that a program of test_programs/views has printed, and then some paths."""
    return lambda core: [*(f'{static}["{key}"]' for key in views.printed(core.output)), *paths.split()]


def _paths(text):
    return lambda _: text.split()


JAVA_PATHS = """order.id stock["tea"] shop.Views.many[5] shop.Views.wide["key59999"] shop.Views.wide[41234]
shop.Views.shared[-60000] shop.Views.sorted["key9999"] shop.Views$Config.limits["jam"] shop.Views$Config.odd
java.lang.Integer.MAX_VALUE"""
DOTNET_PATHS = """stock["tea"] Shop.Views.many[5] Shop.Views.wide["Key249999"] Shop.Views.anyCase["Key249999"]
Shop.Views.shared["Key249999"] Shop.Views.longs[-24999900000] Shop.Config.Grid[1,2] Shop.Config.Cube
Shop.Config.Last.Value Shop.Config.Rack Shop.Config.Note Shop.Config.Origin.Y Shop.Cache<System.String>.Seen
Shop.Cache<int>.Mine"""
J9_PATHS = """Pending.title Pending.colour Pending.list Pending.linked Pending.map["far"] Pending.tree
Pending.concurrent Pending.set Pending.builder Pending.thrown.suppressedExceptions[0]"""
PYTHON_PATHS = """items[1].price prices["tea"] error.args[0] long_queue[-1] size.height recent["a"]
__main__.RATES["tea"] sys.maxunicode os.path.sep __main__.Size._fields[0]"""
ARK_CASES = """7.0-asm-values 7.0-aot-inlined 3.2.0-cpp-generators 3.2.0-asm-values-aarch64 5.0.3-jit-warm
5.0.3-baseline-warm 5.0.3-cpp-values-arm"""
J9_CASES = "jit-mixed nested jit-null-check interp-running old-fullrefs-jit-mixed jit-stack-check"
DOTNET_CASES = [("Values", 10), ("Values", 8), ("Scenes", 9), ("Scenes", 10)]
HOTSPOT_CASES = [(17, "Values"), (java.ZERO, "Values"), (8, "Scenes"), (25, "Scenes")]
DEADLOCK = ("why", "Deadlock")

# Each name begins with that of its runtime.
CORES = {
    **{f"ark {name}": _ark(name) for name in ARK_CASES.split()},
    "ark minidump": Case(_ark_minidump, shows="[ark] ", debuggers=frontends.LLDBS),
    **{
        f"clr {name} {version}": Case(partial(_dotnet_crash, name, version)) for name, version in DOTNET_CASES
    },
    "clr deadlock 9": Case(partial(_dotnet_dump, 9, _dotnet_waits, "planted", 9, 48), *DEADLOCK),
    "clr await chains 10": Case(partial(_dotnet_dump, 10, _dotnet_waits, "tasks"), "tasks", "30 tasks"),
    "clr collections 10": Case(
        partial(_dotnet_dump, 10, views.running_dotnet),
        "print",
        expressions=_views_and("Shop.Views.all", DOTNET_PATHS),
    ),
    **{f"j9 {name}": _j9(name) for name in J9_CASES.split()},
    "j9 lock-states": _j9("lock-states", *DEADLOCK),
    "j9 jit-lock-monitors": _j9("jit-lock-monitors", *DEADLOCK),
    "j9 vm-dump-sigfpe": _j9("vm-dump-sigfpe", "why", "SIGFPE"),
    "j9 pending-exception": _j9("pending-exception", "print", "", _paths(J9_PATHS)),
    **{f"hotspot {vm} {name}": Case(partial(_hotspot_crash, vm, name)) for vm, name in HOTSPOT_CASES},
    "hotspot 21 Virtual": Case(partial(_hotspot_crash, 21, "Virtual"), "tasks", "virtual thread"),
    "hotspot 17 deadlock": Case(partial(_java_deadlock, 17, "c1"), *DEADLOCK),
    "hotspot 25 deadlock": Case(partial(_java_deadlock, 25, "interpreted"), *DEADLOCK),
    "hotspot 25 collections": Case(
        partial(_kept, "views", partial(views.running_java, 25), cores.gcore),
        "print",
        expressions=_views_and("shop.Views.all", JAVA_PATHS),
    ),
    **{
        f"python 3.{minor} values": Case(
            partial(_python_core, minor, "values.py", "ready"), "print", expressions=_paths(PYTHON_PATHS)
        )
        for minor in python.IN_CI
    },
    "python 3.12 exception": Case(partial(_python_core, 12, "raising.py"), "why", "KeyError"),
    "python 3.14 tasks": Case(_python_tasks, "why", "await _asyncio.Future in fetch"),
    "python 3.12 C types": Case(
        partial(_python_core, 12, "c_types.py", "ready"),
        "print",
        expressions=_paths("__main__.spelled __main__.jobs"),
    ),
    "python 3.12 holders": Case(lambda: _deadlocked(python.launch(12, "holders.py").argv), *DEADLOCK),
    "python 3.14 deadlock": Case(lambda: _deadlocked(python.launch(14, "deadlock.py").argv), *DEADLOCK),
    "native arm": Case(_arm_core, debuggers=(frontends.GDB_MULTIARCH,)),
    "native minidump": Case(
        lambda: minidumps.saved(Launch([native.sframe_only_program()]), "stack"), debuggers=frontends.LLDBS
    ),
}
