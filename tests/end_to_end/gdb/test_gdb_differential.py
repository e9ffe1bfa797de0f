"""With the plugin, native debugging is what it is without."""

import pytest

from tests.support import gdb_differential
from tests.support.differential_programs import HOSTS
from tests.support.frontends import GDBS

QUICK_SEEDS, MORE_SEEDS = range(1), range(1, 6)


@pytest.mark.parametrize(
    "seed", [*QUICK_SEEDS, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in MORE_SEEDS)]
)
@pytest.mark.parametrize("interface", ["cli", "mi"])
@pytest.mark.parametrize("host", [*HOSTS, pytest.param("ctypes", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("gdb", GDBS)
def test_random_commands_give_what_gdb_alone_gives(gdb, host, interface, seed):
    gdb_differential.check(gdb, host, f"{gdb} {host} {interface} {seed}", through_mi=interface == "mi")
