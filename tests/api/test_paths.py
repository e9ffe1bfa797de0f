"""The syntax of expressions."""

import pytest

from mixbt.api.paths import parse


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("literal", "key"), [(r'"a\tb"', "a\tb"), (r'"C:\data"', "C:\\data"), (r'"\\d\é\u00e9"', "\\d\\éé")]
)
def test_a_backslash_that_begins_no_escape_stands_for_itself(literal, key):
    assert parse(f"map[{literal}]").steps[0].key == key
