"""Uses every table of an ELF file, for tests and fuzzing."""

from contextlib import suppress

from mixbt.model.errors import TargetError


def use_file(elf):
    assert elf.build_id is None or elf.build_id
    for section in elf.sections[:100]:
        with suppress(TargetError):
            elf.section_data(section.name)
    with suppress(TargetError):
        elf.exported("library_call")
        elf.exported("absent")
    with suppress(TargetError):
        _ = elf.dynamic and elf.dynamic.count()
