"""Runs each test once for every front end that it asks for, by the name of an argument."""

import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import data, frontends, scratch, tools  # noqa: E402 (must follow the call above)
from tests.support.frontend import Frontend  # noqa: E402

FRONTENDS_BY_ARGUMENT = {
    "frontend": frontends.FRONTENDS,
    "debugger": frontends.DEBUGGERS,
    "gdb": (
        *frontends.GDBS,
        *(pytest.param(old, marks=pytest.mark.exhaustive) for old in frontends.OLD_GDBS),
    ),
    "lldb": (*frontends.LLDBS, pytest.param(frontends.LLDB18, marks=pytest.mark.exhaustive)),
    "aarch64_frontend": frontends.AARCH64_FRONTENDS,
    "aarch64_debugger": frontends.AARCH64_DEBUGGERS,
}
# The folders whose tests are quick, unless they are marked as needing a runtime.
QUICK_FOLDERS = (
    *("adapters", "arch", "commands", "formats", "languages", "lookup"),
    *("model", "process", "render", "runtimes", "walk"),
)


def pytest_addoption(parser):
    names = sorted({each.name for each in vars(frontends).values() if isinstance(each, Frontend)})
    parser.addoption(
        "--frontend", action="append", choices=names, help="leave out the other front ends; may be repeated"
    )
    parser.addoption("--exhaustive", action="store_true", help="also run the tests that are too slow for CI")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # Made before the workers start, so that they share it. `tmp_path` goes there too, and is removed with it.
    root = scratch.root()
    config.option.basetemp = config.option.basetemp or root / "pytest"
    # A run that is terminated still kills its programs and removes its cores.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A script's background job ignores SIGINT, and would pass that on to the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    chosen = {name.strip() for mark in marks for name in _names(mark.args[0])}
    for argument, group in FRONTENDS_BY_ARGUMENT.items():
        if argument in metafunc.fixturenames and argument not in chosen:
            metafunc.parametrize(argument, group)


def _names(arguments):
    return arguments.split(",") if isinstance(arguments, str) else arguments


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Frontend) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(_is_quick, items):
        item.add_marker("quick")
    wanted = config.getoption("--frontend")

    def is_wanted(item):
        if item.get_closest_marker("exhaustive") and not config.getoption("--exhaustive"):
            return False
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return not wanted or all(value.name in wanted for value in values if isinstance(value, Frontend))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def _is_quick(item):
    folder = item.path.relative_to(tools.CHECKOUT / "tests").parts[0]
    takes_a_frontend = FRONTENDS_BY_ARGUMENT.keys() & item.fixturenames
    is_slow = item.get_closest_marker("needs_runtime") or item.get_closest_marker("exhaustive")
    return folder in QUICK_FOLDERS and not takes_a_frontend and not is_slow


@pytest.fixture(autouse=True)
def _quick_tests_use_no_runtime(request, monkeypatch):
    def refuse(*_):
        pytest.fail("a test that uses a runtime is not quick: mark it with needs_runtime")

    def prefix(name, find=tools.prefix):
        return refuse() if name.startswith(("dotnet", "jdk", "python")) else find(name)

    if request.node.get_closest_marker("quick"):
        monkeypatch.setattr(tools, "prefix", prefix)
        for finder in ("dotnet_root", "jdk", "zero_jdk"):
            monkeypatch.setattr(tools, finder, refuse)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """The summary has a line for each place that skips. All tests that lack the captures share one."""
    report = yield
    if report.skipped and isinstance(report.longrepr, tuple) and data.ABSENT in report.longrepr[2]:
        report.longrepr = (data.__file__, 1, report.longrepr[2])
    return report
