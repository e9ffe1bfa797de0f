"""Lets a program that mixes C# and C crash under GDB, and shows `bt` without and with the plugin."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
sys.path.insert(0, str(CHECKOUT))

from scripts.prefixes import tools_directory  # noqa: E402 (must follow the line above)

DOTNET_ROOT = tools_directory() / "dotnet10/lib/dotnet"
TIME_LIMIT = 120
FRAMES = 9


def run(*argv: str | Path, cwd: Path) -> str:
    environment = os.environ | {"DOTNET_EnableDiagnostics": "0", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    done = subprocess.run(
        argv, cwd=cwd, env=environment, timeout=TIME_LIMIT, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{argv[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder: Path) -> None:
    (runtime,) = DOTNET_ROOT.glob("shared/Microsoft.NETCore.App/*")
    (compiler,) = DOTNET_ROOT.glob("sdk/*/Roslyn/bincore/csc.dll")
    libraries = [f"-r:{path}" for path in runtime.glob("System*.dll") if "Native" not in path.name]
    options = ["-nologo", "-noconfig", "-nostdlib", "-unsafe", "-optimize", "-debug:portable", *libraries]
    run(DOTNET_ROOT / "dotnet", compiler, *options, "-out:Gallery.dll", HERE / "Gallery.cs", cwd=folder)
    run("gcc", "-g", "-shared", "-fPIC", "-o", folder / "libcodec.so", "codec.c", cwd=HERE)
    framework = {"name": "Microsoft.NETCore.App", "version": runtime.name}
    (folder / "Gallery.runtimeconfig.json").write_text(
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


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="mixbt-demo-") as folder:
        build(Path(folder))
        print("Gallery.cs and codec.c have crashed under GDB.\n")
        print(backtraces(Path(folder)), end="")


if __name__ == "__main__":
    main()
