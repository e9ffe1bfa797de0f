"""Shows `bt` without and with the plugin on a crash in C# and C, and then `mixbt why` on a deadlock."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
sys.path.insert(0, str(CHECKOUT))

from scripts.prefixes import tools_directory  # noqa: E402 (must follow the line above)

DOTNET_ROOT = tools_directory() / "dotnet10/lib/dotnet"
TIME_LIMIT = 120
FRAMES = 9
PR_SET_PTRACER = 0x59616D61  # Linux's include/uapi/linux/prctl.h
ENVIRONMENT = os.environ | {"DOTNET_EnableDiagnostics": "0", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}


def run(*argv: str | Path, cwd: Path) -> str:
    done = subprocess.run(
        argv, cwd=cwd, env=ENVIRONMENT, timeout=TIME_LIMIT, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{argv[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder: Path, program: str, library: str) -> None:
    (runtime,) = DOTNET_ROOT.glob("shared/Microsoft.NETCore.App/*")
    (compiler,) = DOTNET_ROOT.glob("sdk/*/Roslyn/bincore/csc.dll")
    libraries = [f"-r:{path}" for path in runtime.glob("System*.dll") if "Native" not in path.name]
    options = ["-nologo", "-noconfig", "-nostdlib", "-unsafe", "-optimize", "-debug:portable", *libraries]
    run(DOTNET_ROOT / "dotnet", compiler, *options, f"-out:{program}.dll", HERE / f"{program}.cs", cwd=folder)
    run("gcc", "-g", "-shared", "-fPIC", "-o", folder / f"lib{library}.so", f"{library}.c", cwd=HERE)
    framework = {"name": "Microsoft.NETCore.App", "version": runtime.name}
    (folder / f"{program}.runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": {"framework": framework}})
    )


def backtraces(folder: Path) -> str:
    commands = [
        "set debuginfod enabled off",
        "handle SIG34 nostop noprint pass",
        "run",
        rf"echo \n@(gdb) bt {FRAMES}\n",
        f"bt {FRAMES}",
        rf"echo \n(gdb) source gdbinit.py\n(gdb) bt {FRAMES}\n",
        f"source {CHECKOUT / 'gdbinit.py'}",
        f"bt {FRAMES}",
    ]
    options = [word for command in commands for word in ("-ex", command)]
    output = run(
        "gdb", "-nx", "-batch", *options, "--args", DOTNET_ROOT / "dotnet", "Gallery.dll", cwd=folder
    )
    return output.partition("\n@")[2]


def diagnosis(folder: Path) -> str:
    argv = [DOTNET_ROOT / "dotnet", "Shop.dll"]
    with subprocess.Popen(
        argv,
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        preexec_fn=allow_tracing,  # noqa: PLW1509 (this script has one thread)
    ) as shop:
        try:
            assert shop.stdout
            shop.stdout.readline()
            # The threads need a moment to run into each other.
            deadline = time.monotonic() + TIME_LIMIT
            while True:
                report = run(Path(sys.executable).with_name("mixbt"), "why", str(shop.pid), cwd=folder)
                if report.startswith("Deadlock") or time.monotonic() > deadline:
                    return f"$ mixbt why {shop.pid}\n{report}"
        finally:
            shop.kill()


def allow_tracing() -> None:
    """Under Yama's default rule, only a program's ancestors may attach to it unless it allows others."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="mixbt-demo-") as name:
        folder = Path(name)
        build(folder, "Gallery", "codec")
        print("Gallery.cs and codec.c have crashed under GDB.\n")
        print(backtraces(folder))
        build(folder, "Shop", "db")
        print("Shop.cs and db.c hang.\n")
        print(diagnosis(folder), end="")


if __name__ == "__main__":
    main()
