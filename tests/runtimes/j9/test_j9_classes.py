"""Every class that a real VM had loaded, against what the VM worked out for itself."""

import pytest

from mixbt.formats.j9.slot_types import spell
from mixbt.formats.java import bytecode as java_bytecode
from mixbt.runtimes.j9.heap.classes import RamClass
from tests.support.j9_captures import Capture

INTERFACE = 0x200


def loaded_classes(capture):
    services = capture.frames()[0].services
    vm = services.vm
    first = address = capture.frames()[-3].method.ram_class
    while True:
        kind = RamClass(vm, address, 4 if capture.expected["compressed_refs"] else 8)
        if not kind.is_array:
            yield kind
        address = vm.field(address, "J9Class", "subclassTraversalLink")
        if address == first:
            return


def methods_of(services, kind):
    vm = services.vm
    count = vm.u32(vm.field(kind.address, "J9Class", "romClass"), "J9ROMClass", "romMethodCount")
    first, size = vm.field(kind.address, "J9Class", "ramMethods"), vm.blob.size("J9Method")
    return [services.methods.at(first + index * size) for index in range(count)]


@pytest.mark.parametrize("name", ["reflect", "old-fullrefs-nested"])
def test_field_offsets_agree_with_the_collectors_reference_maps(name):
    capture = Capture(name)
    vm = capture.frames()[0].services.vm
    classes = [
        kind
        for kind in loaded_classes(capture)
        if not vm.u32(vm.field(kind.address, "J9Class", "romClass"), "J9ROMClass", "modifiers") & INTERFACE
    ]
    unknown = {kind.name for kind in classes if kind.fields is None}
    assert len(classes) > 300
    assert unknown <= {"java/util/concurrent/ConcurrentHashMap$CounterCell"}, "only @Contended is not known"


@pytest.mark.parametrize("name", ["reflect", "shared-classes"])
def test_each_rom_method_ends_where_the_next_begins_and_its_tables_decode(name):
    capture = Capture(name)
    services = capture.frames()[0].services
    checked = 0
    for kind in loaded_classes(capture):
        methods = methods_of(services, kind)
        starts = [method.code - services.methods.rom_method_size for method in methods]
        assert [method.sections.end for method in methods[:-1]] == starts[1:]
        for method in methods[::5]:
            assert all(row.slot < method.local_slots for row in method.variables)
            for frame in services.code_of(method).verifier_frames():
                assert frame.bci <= method.code_size
                assert sum(map(len, frame.local)) <= method.local_slots
                checked += 1
    assert checked > 2000
    assert capture.session.target.problems() == []


@pytest.mark.parametrize("name", ["nested", "threads", "reflect", "deep"])
def test_kinds_from_the_bytecodes_agree_with_javacs_stack_maps(name):
    capture = Capture(name)
    services = capture.frames()[0].services
    letters = {"I": "I", "F": "F", "<J": "J", "<D": "D", "J>": "-", "D>": "-", "X": None}
    compared = 0
    for kind in loaded_classes(capture):
        for method in methods_of(services, kind) if "/" not in kind.name else ():
            code = services.code_of(method)
            for frame in list(code.verifier_frames())[1:]:
                kinds = code.kinds(frame.bci)
                for ours, entries in ((kinds.local, frame.local), (kinds.stack, frame.stack)):
                    words = spell(slot for entry in entries for slot in entry).split()
                    theirs = [letters.get(word, java_bytecode.REFERENCE) for word in words]
                    assert [kind and our for kind, our in zip(theirs, ours, strict=False)] == theirs
                    compared += 1
                assert len(kinds.stack) == len(theirs)
    assert compared
