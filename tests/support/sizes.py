"""Cores that are very deep or very large."""

from tests.support import cores, dotnet, programs


def overflow_core():
    """The 8 MiB stack of a .NET program's main thread, full of frames of 32 bytes or less."""
    return cores.kernel_core(dotnet.launch("Crashes", "overflow of the main thread"))


def small_and_large_cores(launch):
    """Two cores of one program. The second has 50 GiB more, in a sparse file."""
    ballast = {"LD_PRELOAD": programs.compile_library("target/ballast.c")}
    return cores.kernel_core(launch), cores.kernel_core(launch._replace(env={**launch.env, **ballast}))
