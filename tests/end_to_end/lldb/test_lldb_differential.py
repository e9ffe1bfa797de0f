"""Native debugging in LLDB is the same with the plugin as without it."""

import pytest

from tests.support import differential_programs, lldb_differential


@pytest.mark.parametrize("host", differential_programs.HOSTS)
def test_a_random_session_is_as_without_the_plugin(lldb, host):
    assert lldb_differential.differences(lldb, host, f"{lldb} {host}") == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("host", differential_programs.HOSTS)
def test_more_random_sessions(lldb, host, seed):
    assert lldb_differential.differences(lldb, host, f"{lldb} {host} {seed}") == []
