"""Builds and starts the .NET programs under test_programs/clr/, with no NuGet."""

import json
import re
import shutil
from typing import NamedTuple

from tests.support import processes, programs, qemu, scratch, tools
from tests.support.subjects import Core, Launch

SOURCES = tools.TEST_PROGRAMS / "clr"
VERSIONS = tools.DOTNET_VERSIONS
OLDEST, NEWEST = VERSIONS[0], VERSIONS[-1]
DUMP_KINDS = {"mini": "--normal", "heap": "--withheap", "triage": "--triage", "full": "--full"}
# Without diagnostics the runtime leaves no sockets or pipes in /tmp when it is killed.
ENVIRONMENT = {"DOTNET_EnableDiagnostics_IPC": "0", "DOTNET_EnableDiagnostics_Debugger": "0"}
SETTINGS = {"System.Globalization.Invariant": True}
GENERIC_ARGUMENTS = re.compile(r"\[.*?\]+(?=\.|$)")


def sdk():
    return next(tools.dotnet_root(NEWEST).glob("sdk/*"))


def compiler_command(output, sources, *options, version=OLDEST):
    """Compiles against one runtime's own class library. What is built for the oldest runs on all."""
    libraries = [
        path for path in tools.dotnet_runtime(version).glob("System*.dll") if "Native" not in path.name
    ]
    return [
        tools.dotnet(NEWEST),
        sdk() / "Roslyn/bincore/csc.dll",
        *("-nologo", "-noconfig", "-nostdlib", "-unsafe", "-optimize", "-debug:portable", "-warn:0"),
        *(f"-r:{library}" for library in libraries),
        *options,
        f"-out:{output}",
        *sources,
    ]


def assembly(name, *options, support=True, version=OLDEST):
    """test_programs/clr/NAME.cs as NAME.dll, beside its PDB and the C library. Built once a run."""
    others = [SOURCES / "Support.cs"] if support else []
    library = programs.compile_library("clr/native.c")
    return application(SOURCES / f"{name}.cs", library, *options, others=others, version=version)


def application(source, library, *options, others=(), version=OLDEST):
    """Any C# file as an assembly of its name, beside its PDB and a C library. Built once a run."""
    name, sources = source.stem, [source, *others]

    def build(folder):
        # As if built elsewhere, so that the only PDB is the one beside the assembly.
        elsewhere = f"-pathmap:{folder}=/build"
        argv = compiler_command(folder / f"{name}.dll", sources, elsewhere, *options, version=version)
        processes.run(argv, ENVIRONMENT)
        shutil.copy(library, folder)
        framework = {"name": "Microsoft.NETCore.App", "version": f"{version}.0.0"}
        _configure(folder, name, framework=framework, rollForward="LatestMajor")

    return scratch.once("dotnet", build, key=(source, options)) / f"{name}.dll"


def _configure(folder, name, **options):
    configuration = {"runtimeOptions": {**options, "configProperties": SETTINGS}}
    (folder / f"{name}.runtimeconfig.json").write_text(json.dumps(configuration))


def command(argv, env=None):
    """A Launch that lets through the signal with which the collector stops threads."""
    return Launch(argv, ENVIRONMENT | (env or {}), ("SIG34",))


def launch(name, *arguments, version=NEWEST, env=None):
    return command([tools.dotnet(version), assembly(name), *arguments], env)


def calling_back(library, *arguments, env=None):
    """A Launch that calls `enter` in a library, and from its callback `crash`."""
    return command([tools.dotnet(NEWEST), assembly("Foreign", support=False), library, *arguments], env)


def running(subject):
    """A context manager for the process of a Launch, once it has printed "ready"."""
    return processes.running(subject.argv, subject.env)


def plugin_environment():
    """What Scenes.cs needs to find the assemblies that it loads from bytes."""
    return {
        "PLUGIN": assembly("Plugin", "-target:library", "-optimize-", "-debug:embedded", support=False),
        "PLUGIN_WITH_PDB": assembly("Plugin", "-target:library", support=False),
    }


def createdump(process, kind, version):
    core = scratch.new_folder("createdump") / "core"
    processes.run([tools.dotnet_runtime(version) / "createdump", DUMP_KINDS[kind], "-f", core, process.pid])
    return Core(core, tools.dotnet(version).resolve(), output=process.output)


def published(name, form, build=None):
    """The executable of a "self-contained", "single-file" or "compressed" app.

    It has the newest runtime, or else a `build` such as "8.0.30".
    """
    library = sdk() / "Microsoft.NET.HostModel.dll"
    publisher = assembly("Publish", f"-r:{library}", support=False, version=NEWEST)
    shutil.copy(library, publisher.parent)
    (hosts,) = tools.dotnet_root(NEWEST).glob("packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native")
    if build and form != "self-contained":
        hosts = runtime = tools.prefix(f"dotnet{build}")
    else:
        runtime = tools.dotnet_runtime(build or NEWEST)
    version, _, processor = (build or runtime.name).partition("-")

    def publish(folder):
        app = folder if form == "self-contained" else scratch.new_folder("bundled")
        shutil.copytree(assembly(name).parent, app, dirs_exist_ok=True)
        if processor:
            options = {"flags": [qemu.KEEP_VDSO], "compiler": f"{qemu.CROSS}gcc"}
            shutil.copy(programs.compile_library("clr/native.c", **options), app)
        _configure(app, name, includedFrameworks=[{"name": "Microsoft.NETCore.App", "version": version}])
        if form == "self-contained":
            for file in [*runtime.glob("*.dll"), *runtime.glob("*.so")]:
                (app / file.name).symlink_to(file)
            if not (app / "libhostfxr.so").exists():
                shutil.copy(next(tools.dotnet_root(NEWEST).glob("host/fxr/*/libhostfxr.so")), app)
            arguments = [hosts / "apphost", app, name]
        else:
            for file in runtime.glob("*.dll"):
                if not re.search(
                    "Xml|Net\\.|Data|VisualBasic|CSharp|Security.Crypto|Expressions|Json", file.name
                ):
                    shutil.copy(file, app)
            for outside in ("libnative.so", f"{name}.pdb"):
                shutil.move(app / outside, folder)
            arguments = [hosts / "singlefilehost", app, name, folder, form, processor.title() or "X64"]
        processes.run([tools.dotnet(NEWEST), publisher, *arguments], ENVIRONMENT)

    return scratch.once("published", publish, key=(name, form, build)) / name


def hosted(name, version):
    """The command line of a C program that loads the runtime and then runs an assembly."""
    runtime, app = tools.dotnet_runtime(version), assembly(name)
    trusted = ":".join(str(path) for path in [app, *runtime.glob("*.dll")])
    host = programs.compile_program("clr/host.c")
    return [host, runtime / "libcoreclr.so", trusted, f"{app.parent}:{runtime}", app]


class TraceFrame(NamedTuple):
    function: str
    file: str | None
    line: int | None
    il_offset: int
    token: int


class Trace(NamedTuple):
    tid: int
    frames: list[TraceFrame]


def traces(output):
    """The runtime's own StackTrace of each scene, from what Oracle.Trace printed."""
    found = {}
    for kind, *fields in (line.split("\t") for line in output.split("\n")):
        if kind == "trace":
            trace = found[fields[1]] = Trace(int(fields[0]), [])
        elif kind == "frame":
            function, file, line, *numbers = fields
            trace.frames.append(TraceFrame(function, file or None, int(line) or None, *map(int, numbers)))
    return found


def without_generics(function):
    """StackTrace knows only the definitions of generic types and methods."""
    return GENERIC_ARGUMENTS.sub("", function)
