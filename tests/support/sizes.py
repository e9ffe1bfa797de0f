"""Cores that are very deep or very large."""

from tests.support import cores, dotnet, java, programs


def overflow_core():
    """The 8 MiB stack of a .NET program's main thread, full of frames of 32 bytes or less."""
    return cores.kernel_core(dotnet.launch("Crashes", "overflow of the main thread"))


def small_and_large_cores(launch):
    """Two cores of one program. The second has 50 GiB more, in a sparse file."""
    ballast = {"LD_PRELOAD": programs.compile_library("target/ballast.c")}
    return cores.kernel_core(launch), cores.kernel_core(launch._replace(env={**launch.env, **ballast}))


def crowded_cores(threads, frames):
    """By the runtime's title: its name, and a core of so many threads of so many frames."""
    counts = str(threads), str(frames)
    with dotnet.running(dotnet.launch("Threads", *counts)) as process:
        dump = dotnet.createdump(process, "heap", dotnet.NEWEST)
    core = cores.kernel_core(java.launch(17, "Threads", *counts), ready="ready")
    return {".NET": ("clr", dump), "HotSpot": ("hotspot", core)}
