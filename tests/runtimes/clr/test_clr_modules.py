"""The list of assemblies, on laid-out memory: where `malloc` puts its records differs from run to run."""

from struct import pack_into
from unittest.mock import Mock

import pytest

from mixbt.formats.dotnet.access import reader_of
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.heap.modules import Modules

TABLE, GLOBAL, DOMAIN, CORE, OTHER = 0x400, 0x800, 0x1000, 0x7000, 0x7800


@pytest.mark.parametrize("distance", [0x40, 0x400])
def test_an_assembly_may_lie_right_behind_its_entry(distance):
    first, second = 0x4000, 0x5000
    words = {
        TABLE: [GLOBAL],
        GLOBAL: [DOMAIN],
        DOMAIN: [2, 0, 5, first, second],
        first: [first + distance],
        first + distance: [0, 0, CORE],
        second: [0x6000],
        0x6000: [0, 0, OTHER],
    }
    data = bytearray(0x8000)
    for address, values in words.items():
        pack_into(f"<{len(values)}Q", data, address, *values)
    modules = Modules(Memory(reader_of(bytes(data)), 4096), Mock(dac_table=TABLE))
    modules.core_library = CORE

    assert list(modules) == [CORE, OTHER]
