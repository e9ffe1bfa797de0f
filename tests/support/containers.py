"""Runs a .NET or Java program as a container would: with its own mounts and its own thread ids."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mixbt.process.maps import parse_maps
from tests.support import dotnet, dotnet_checks, java, processes, scratch, tools
from tests.support.subjects import Attach

UNSHARE = ("--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc")
MOUNT_AND_RUN = 'mount --bind "$0" "$1" && shift && exec "$@"'


def _share(source, copy):
    """A link would change the time by which an assembly is taken to have arrived, also for other tests."""
    try:
        if str(source).endswith(".dll"):
            shutil.copy(source, copy)
        else:
            os.link(os.path.realpath(source), copy)
    except OSError:
        shutil.copy(source, copy)


def _install(source, folder):
    shutil.copytree(source, folder, copy_function=_share, ignore_dangling_symlinks=True, dirs_exist_ok=True)


def _install_dotnet(files, seen_as):
    _install(tools.dotnet_root(9), files / "runtime")
    _install(dotnet.assembly("Scenes").parent, files / "app")
    # A small heap makes a small gcore.
    env = dotnet.plugin_environment() | {"DOTNET_GCHeapHardLimit": "4000000"}
    return dotnet.command([seen_as / "runtime/dotnet", seen_as / "app/Scenes.dll"], env)


def _install_java(files, seen_as):
    _install(tools.jdk(17), files / "runtime")
    _install(java.native_library().parent, files / "app")
    small = ("-XX:CompressedClassSpaceSize=16m", "-XX:+UseSerialGC")
    launch = java.launch(17, "Scenes", options=small, library=seen_as / "app/libnatives.so")
    return launch._replace(
        argv=[seen_as / "runtime/bin/java", *launch.argv[1:]], env={"MALLOC_ARENA_MAX": "1"}
    )


class Image(NamedTuple):
    name: str
    # Puts the runtime and the program in one folder, and gives their Launch from where they will be seen.
    install: Callable
    # The runtime's own stacks, by the ids that its threads know, in the form that `shown` gives.
    traces: Callable
    shown: Callable


def _dotnet_traces(output):
    traces = dotnet.traces(output).items()
    plain = (trace for scene, trace in traces if scene not in dotnet_checks.HIDDEN_BY_STACK_TRACE)
    return {trace.tid: dotnet_checks.expected(trace) for trace in plain}


DOTNET = Image("clr", _install_dotnet, _dotnet_traces, dotnet_checks.shown)
JAVA = Image("hotspot", _install_java, lambda output: dict(java.traces(output).values()), java.briefs)


class Container(NamedTuple):
    image: Image
    subject: Attach
    # All its files, at the paths that it knows.
    root: Path
    # Where the runtime and the program are in `root`. Outside, the folder that it sees them in is empty.
    files: Path
    exe: Path
    # The runtime's own stacks, by the ids that the threads have outside.
    traces: dict

    def shown(self, stacks):
        return {tid: self.image.shown(stacks[tid]) for tid in self.traces}


@contextlib.contextmanager
def in_namespaces(argv, env=None):
    """The Attach of a program that is process 1 of its own PID namespace."""
    unshare = [tools.program("unshare"), *UNSHARE]
    if processes.run([*unshare, "true"], check=False).status:
        tools.unavailable("namespaces cannot be made here")
    with processes.running([*unshare, *argv], env) as process:
        yield Attach(
            int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), process.output
        )


@contextlib.contextmanager
def running(image):
    root, seen_as = scratch.new_folder("its röot"), scratch.new_folder("my äpp")
    files = root / seen_as.relative_to("/")
    launch = image.install(files, seen_as)
    with in_namespaces(["sh", "-c", MOUNT_AND_RUN, files, seen_as, *launch.argv], launch.env) as subject:
        _install_system_libraries(subject.pid, root)
        outer = {inner_id(task): int(task.name) for task in Path(f"/proc/{subject.pid}/task").iterdir()}
        traces = {outer[tid]: frames for tid, frames in image.traces(subject.output).items()}
        exe = files / launch.argv[0].relative_to(seen_as)
        yield Container(image, subject, root, files, exe, traces)


def inner_id(task):
    return int(re.search(r"NSpid:.*\t(\d+)", (task / "status").read_text())[1])


def _install_system_libraries(pid, root):
    mapped = {mapping.path for mapping in parse_maps(Path(f"/proc/{pid}/maps").read_bytes())}
    for path in filter(re.compile(r"/usr/lib/.*\.so").match, mapped):
        copy = root / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        _share(path, copy)
    (root / "lib").symlink_to("usr/lib")
