"""Tells cheaply whether a process needs the plugin at all."""

import os

import lldb

from mixbt.adapters.lldb import host
from mixbt.runtimes import KNOWN


def has_work(process: lldb.SBProcess) -> bool:
    """True for a runtime, and for SFrame tables, which LLDB does not read."""
    target = process.GetTarget()
    modules = list(target.module_iter())
    listing = "".join(f"{module.GetPlatformFileSpec().fullpath}\n" for module in modules)
    if any(signs.listed_in(listing) for signs in KNOWN):
        return True
    if modules and any(modules[0].FindSymbol(name).IsValid() for signs in KNOWN for name in signs.symbols):
        return True
    listing = _mapped_files(process)
    return any(signs.listed_in(listing) for signs in KNOWN) or any(
        module.FindSection(".sframe").IsValid() for module in modules
    )


def _mapped_files(process: lldb.SBProcess) -> str:
    """Among them are files that LLDB has not loaded: absent ones, and those that are no library."""
    from mixbt.model.errors import TargetError

    try:
        if core := host.core_path(process):
            from mixbt.process.sources.core.source import CoreSource

            return "".join(f"{mapping.path}\n" for mapping in CoreSource(core).mappings())
        if host.is_local(process):
            with open(f"/proc/{process.GetProcessID()}/maps", "rb") as maps:
                return os.fsdecode(maps.read())
    except (TargetError, OSError):
        return ""
    from mixbt.adapters.lldb.source import memory_regions

    return "".join(f"{mapping.path}\n" for mapping in memory_regions(process))
