import io
import random

import pytest
from elftools.elf.elffile import ELFFile

from mixbt.formats.dwarf.expression import evaluate_expression
from mixbt.formats.writers.call_frames import MAX_CALLERS, KnownCallers, debug_frame
from mixbt.formats.writers.symbol_file import Function, symbol_file
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.frames import MachineFrame

ADDRESS = 0x7F00_0000_1000


def decoded_row(arch, callers):
    """As an independent reader sees it."""
    section = debug_frame(arch, [KnownCallers(ADDRESS, 4, callers)])
    elf = ELFFile(io.BytesIO(symbol_file(arch, [Function("f", ADDRESS, 4)], section)))
    _, entry = elf.get_dwarf_info().CFI_entries()
    assert (entry["initial_location"], entry["address_range"]) == (ADDRESS, 4)
    (row,) = entry.get_decoded().table
    return row


def value(arch, expression, sp):
    return evaluate_expression(bytes(expression), [], {arch.sp: sp}, ADDRESS, None)


@pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
@pytest.mark.parametrize("count", [0, 1, 2, 7, MAX_CALLERS])
def test_each_stack_pointer_gives_its_own_caller_and_any_other_ends_the_stack(arch, count):
    chance = random.Random(count)
    callers = {
        sp: MachineFrame(
            chance.getrandbits(47), sp + 64, {n: chance.getrandbits(64) for n in arch.callee_saved}
        )
        for sp in (chance.getrandbits(52) << 4 for _ in range(count))
    }

    row = decoded_row(arch, callers)

    for sp, caller in list(callers.items())[:: 1 + count // 20]:
        assert value(arch, row["cfa"].expr, sp) == caller.sp
        assert value(arch, row[arch.return_column].arg, sp) == caller.pc
        assert {n: value(arch, row[n].arg, sp) for n in arch.callee_saved} == caller.registers
        assert value(arch, row[arch.return_column].arg, sp + 8) == 0
    assert (value(arch, row["cfa"].expr, 8), value(arch, row[arch.return_column].arg, 8)) == (24, 0)


def test_a_register_that_one_caller_lacks_is_undefined_and_callers_past_the_limit_are_dropped():
    callers = {16 * n: MachineFrame(n, 16 * n + 8, {3: n} if n else {}) for n in range(MAX_CALLERS + 1)}

    row = decoded_row(X86_64, callers)

    assert row[3].type == "UNDEFINED"
    last_kept, dropped = (value(X86_64, row[16].arg, 16 * n) for n in (MAX_CALLERS - 1, MAX_CALLERS))
    assert (last_kept, dropped) == (MAX_CALLERS - 1, 0)
