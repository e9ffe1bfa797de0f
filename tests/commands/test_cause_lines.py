"""How the exceptions of a chain are set under one another."""

from mixbt.model.causes import CAUSE, Cause
from mixbt.render.causes import cause_lines


def test_a_sibling_does_not_read_as_the_cause_of_a_cause():
    depths = {"First": 1, "Inner": 2, "Innermost": 3, "Second": 1}
    causes = [Cause("All", None, ()), *(Cause(name, None, (), CAUSE, depths[name]) for name in depths)]

    assert list(cause_lines(causes)) == [
        "All",
        "  Caused by: First",
        "    Caused by: Inner",
        "    Caused by: Innermost",
        "  Caused by: Second",
    ]
