"""Copies installed from a wheel and from a git URL, in clean environments, away from the checkout."""

import re
import sys

import pytest

from tests.support import cli_frontend, cores, processes, programs, scratch, tools
from tests.support.subjects import Launch

CRASH = "void crash(void) { *(volatile int *)0 = 0; }\nint main(void) { crash(); }\n"


def build_wheel(folder):
    # By way of the source distribution, so that one is checked too.
    processes.run([sys.executable, "-m", "build", "--outdir", folder, tools.CHECKOUT])
    (wheel,) = folder.glob("*.whl")
    return wheel


def make_git_url(folder):
    """A repository of the files as they are now, so that it lacks whatever .gitignore leaves out."""
    git = [tools.program("git"), "--git-dir", folder]
    author = ["-c", "user.name=mixbt", "-c", "user.email=mixbt@example.invalid", "-c", "commit.gpgsign=false"]
    processes.run([*git, "init", "--bare"])
    processes.run([*git, "--work-tree=.", "add", "--all"], cwd=tools.CHECKOUT)
    processes.run([*git, "--work-tree=.", *author, "commit", "--message=Snapshot"], cwd=tools.CHECKOUT)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module", params=[build_wheel, make_git_url], ids=["wheel", "git"])
def environment(request):
    requirement = request.param(scratch.new_folder("source"))
    folder = scratch.new_folder("installed") / "my environment"
    processes.run([sys.executable, "-m", "venv", "--without-pip", folder])
    processes.run([sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", requirement])
    return folder


@pytest.fixture(scope="module")
def mixbt(environment):
    return lambda *words: processes.run([environment / "bin/mixbt", *words]).output


@pytest.fixture(scope="module")
def core():
    folder = scratch.once("packaging", lambda folder: (folder / "crash.c").write_text(CRASH))
    return cores.kernel_core(Launch([programs.compile_program(folder / "crash.c")]))


def package_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in files}


def test_every_file_of_the_package_is_installed(environment):
    (installed,) = environment.glob("lib/*/site-packages/mixbt")

    assert package_files(tools.CHECKOUT / "plugin/mixbt") - package_files(installed) == set()


def test_the_script_and_the_module_give_the_same_help(environment, mixbt):
    as_module = processes.run([environment / "bin/python", "-m", "mixbt", "--help"]).output

    assert as_module.startswith("Examples:")
    assert mixbt("--help") == as_module


def test_the_installed_command_reads_a_core(mixbt, core):
    frames = cli_frontend.parse_json(mixbt("core", core.path, "--json")).stopped.frames

    assert [frame.brief for frame in frames[:2]] == [("crash", "crash.c", 1), ("main", "crash.c", 2)]


def test_init_prints_a_line_that_loads_the_installed_copy(debugger, environment, mixbt, core):
    kind, python = ("gdb", "python") if debugger.name.startswith("gdb") else ("lldb", "script")
    line = mixbt("init", kind).strip()
    show_origin = f"{python} import sys; print(sys.modules['mixbt'].__file__)"
    commands = "mixbt status", "mixbt stacks"

    origin, *outputs = debugger.run_each(core, show_origin, *commands, plugin=False, before=[line])

    assert origin.startswith(str(environment))
    assert outputs == debugger.run_each(core, *commands)
    assert "crash.c:1" in outputs[1]


@pytest.mark.exhaustive
def test_init_leaves_the_plugin_compiled_for_the_debugger(debugger, environment):
    kind, python = ("gdb", "python") if debugger.name.startswith("gdb") else ("lldb", "script")
    folder = scratch.new_folder("path")
    (folder / kind).symlink_to(debugger.program)
    (installed,) = environment.glob("lib/*/site-packages/mixbt")
    tag = debugger.run(None, f"{python} import sys; print(sys.implementation.cache_tag)", plugin=False)
    compiled = installed / f"walk/__pycache__/links.{tag.strip()}.pyc"
    compiled.unlink(missing_ok=True)

    env = {"PATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    processes.run([environment / "bin/mixbt", "init", kind], env)

    assert compiled.exists()


def test_the_oldest_supported_python_imports_every_module_and_reads_a_core(core):
    python, plugin = tools.prefix("python39") / "bin/python", tools.CHECKOUT / "plugin"
    env = {"PYTHONPATH": f"{plugin}:{tools.CHECKOUT / '.deps'}"}
    modules = [".".join(path.relative_to(plugin).with_suffix("").parts) for path in plugin.rglob("*.py")]
    # The debugger adapters import only inside their debugger, and __main__ would run.
    importable = [name for name in modules if not re.search(r"\.adapters\.(gdb|lldb|loaders)|\.__", name)]

    processes.run([python, "-c", f"import {', '.join(importable)}"], env)
    report = processes.run([python, "-m", "mixbt", "core", core.path], env).output

    assert report == processes.run([*cli_frontend.MIXBT, "core", core.path]).output
