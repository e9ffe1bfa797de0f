"""Where an exception was made: the pcs in its `walkback` (vm/exceptiondescribe.c)."""

from __future__ import annotations

from mixbt.languages.causes import MAX_TRACE, RECORDED
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Array, Object
from mixbt.runtimes.j9.code.methods import RUNTIME
from mixbt.runtimes.j9.heap.classes import loaded_classes
from mixbt.runtimes.j9.services import Services

_MAX_METHODS = 0xFFFF


def thrown_from(services: Services, exception: Object) -> list[ManagedFrame]:
    """The frames in which the exception was made, innermost first."""
    walkback = exception.field("walkback", inherited=True)
    if not isinstance(walkback, Array):
        return []
    pcs = [pc for _, pc in walkback.children(0, MAX_TRACE) if isinstance(pc, int) and pc]
    classes = _classes(services) if pcs else []
    sites = {pc: _sites(services, classes, pc) for pc in set(pcs)}
    return [ManagedFrame(site, None, None) for pc in pcs for site in sites[pc]]


def _sites(services: Services, classes: list[tuple[int, range]], pc: int) -> list[Site]:
    """The sites of a return address in compiled code, or that of an address in a method's bytecode."""
    if body := services.jit.body_at(pc):
        return [method.site(RECORDED, bci) for method, bci in body.places(pc)]
    vm = services.vm
    for ram_class, rom in classes:
        if rom.start <= pc < rom.stop:
            first = vm.field(ram_class, "J9Class", "ramMethods")
            for index in range(min(vm.u32(rom.start, "J9ROMClass", "romMethodCount"), _MAX_METHODS)):
                method = services.methods.at(first + index * vm.blob.size("J9Method"))
                bci = pc - method.original_code
                if -services.methods.rom_method_size <= bci < method.code_size:
                    return [method.site(RECORDED, None if method.is_native or bci < 0 else bci)]
    return [Site(RUNTIME, RECORDED, "<unknown method>")]


def _classes(services: Services) -> list[tuple[int, range]]:
    """Each loaded class, with the extent of its ROM class."""
    vm = services.vm

    def extent(ram_class: int) -> range:
        rom = vm.field(ram_class, "J9Class", "romClass")
        return range(rom, rom + vm.u32(rom, "J9ROMClass", "romSize"))

    return [(each, extent(each)) for each in loaded_classes(vm)]
