"""Tells cheaply whether a process needs the plugin at all."""

import lldb

from mixbt.adapters.common.listings import core_listing, process_file
from mixbt.adapters.lldb import host
from mixbt.runtimes import KNOWN, NATIVE_AOT_SECTION


def has_runtime(target: lldb.SBTarget) -> bool:
    """Whether one is among LLDB's modules, or linked into the program."""
    modules = list(target.module_iter())
    listing = "".join(f"{module.GetPlatformFileSpec().fullpath}\n" for module in modules)
    if any(signs.listed_in(listing) for signs in KNOWN):
        return True
    if any(module.FindSection(NATIVE_AOT_SECTION).IsValid() for module in modules):
        return True
    return any(
        each.FindSymbol(name).IsValid() for each in modules[:1] for signs in KNOWN for name in signs.symbols
    )


def maps_runtime(process: lldb.SBProcess) -> bool:
    listing = _mapped_files(process)
    return any(signs.listed_in(listing) for signs in KNOWN)


def has_sframe(target: lldb.SBTarget) -> bool:
    """LLDB does not read such unwind tables."""
    return any(module.FindSection(".sframe").IsValid() for module in target.module_iter())


def _mapped_files(process: lldb.SBProcess) -> str:
    """Among them are files that LLDB has not loaded: absent ones, and those that are no library."""
    if core := host.core_path(process):
        return core_listing(core)
    if host.is_local(process):
        return process_file(process.GetProcessID(), "maps") or ""
    from mixbt.adapters.lldb.source import memory_regions

    return "".join(f"{mapping.path}\n" for mapping in memory_regions(process))
