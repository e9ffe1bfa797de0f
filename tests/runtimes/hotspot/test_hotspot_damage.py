"""Damaged cores give fewer frames and a reason, never an exception or an endless walk."""

import pytest

from tests.support import hotspot_damage, java

VALUES = ("interpreted", "c1", "c2")


@pytest.mark.parametrize(("vm", "attach_again"), [(8, False), (25, False), (java.ZERO, False), (17, True)])
def test_seeded_corruption_of_a_real_core(vm, attach_again):
    core = java.crash_core(vm, "Values")

    (whole, complained), *damaged = hotspot_damage.rounds(
        core, VALUES, 20 if attach_again else 60, seed=1, attach_again=attach_again
    )

    assert (whole > 20, complained) == (True, False)
    assert any(count < whole for count, _ in damaged)
    assert any(count == whole for count, _ in damaged)
