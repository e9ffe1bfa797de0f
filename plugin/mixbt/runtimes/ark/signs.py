"""Tells Ark's files from other programs' files whose names end in the same way."""

from __future__ import annotations

from mixbt.formats.ark.abc import MAGIC
from mixbt.model.arch import PAGE
from mixbt.process.maps import DELETED
from mixbt.process.source import Mapping
from mixbt.runtimes.ark.code.compiled import is_code_file
from mixbt.runtimes.ark.code.scripts import BYTECODE_SUFFIXES
from mixbt.runtimes.ark.vm import Vm
from mixbt.runtimes.common.fallbacks import on_error

_OWN_NAMES = ("libark_jsruntime.so", "ArkTS Code", "stub.an")
_OWN_SYMBOLS = ("step_ark", "step_ark_managed_native_frame")
_ELF_MAGIC, _ZIP_MAGIC = b"\x7fELF", b"PK\3\4"


def has_only_foreign_files(vm: Vm) -> bool:
    """Whether files with Ark's endings are mapped, none of them is Ark's, and nothing else shows the VM."""
    target = vm.target
    if any(name in mapping.path for mapping in target.mappings for name in _OWN_NAMES):
        return False
    if target.program is not None and any(target.exported(name, target.program) for name in _OWN_SYMBOLS):
        return False
    suspects = [
        mapping
        for mapping in target.mappings
        if is_code_file(mapping.path) or mapping.path.removesuffix(DELETED).endswith(BYTECODE_SUFFIXES)
    ]
    return bool(suspects) and not any(_may_be_arks(vm, mapping) for mapping in suspects)


@on_error(True)
def _may_be_arks(vm: Vm, mapping: Mapping) -> bool:
    """A file that is neither in the core nor on the disk cannot be ruled out."""
    page = vm.memory.read(mapping.start, PAGE)
    if is_code_file(mapping.path):
        return mapping.offset == 0 and page.startswith(_ELF_MAGIC)
    # The VM maps a package from the page in which its bytecode starts.
    return MAGIC in page or page.startswith(_ZIP_MAGIC)
