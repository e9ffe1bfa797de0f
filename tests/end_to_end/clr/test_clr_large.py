"""An assembly whose tables and heaps need wide indexes, and whose tokens do not fit in 16 bits."""

import shutil

import pytest

from tests.support import dotnet, processes, scratch, tools
from tests.support.dotnet_checks import assert_scene
from tests.support.frontends import CLI

FILLERS = 66_000
# Statics, interfaces and virtual methods each move the place where .NET 8 keeps a large token.
PROGRAM = """
class Plain {
    [MethodImpl(MethodImplOptions.NoInlining)] public int Run(string[] args) {
        var generic = new WithStatics<int>();
#line 500 "Other.cs"
        return generic.Run(args) + 1;
#line default
    }
}
class WithStatics<T> : I1 {
    static int count;
    public void M(int p) { }
    [MethodImpl(MethodImplOptions.NoInlining)]
    public int Run(string[] args) => new Shared<string>().Run(args) + count;
}
class Shared<T> {
    [MethodImpl(MethodImplOptions.NoInlining)]
    public virtual int Run(string[] args) => Oracle.Finish(args) + 1;
}
class Program { static int Main(string[] args) => new Plain().Run(args) + 1; }
"""


def build(folder):
    """In the place of Scenes.dll, whose C library and configuration it borrows."""
    shutil.copytree(dotnet.assembly("Scenes").parent, folder, dirs_exist_ok=True)
    fillers = "".join(f"interface I{number} {{ void M(int p); }}\n" for number in range(FILLERS))
    (folder / "Large.cs").write_text(f"using System.Runtime.CompilerServices;\n{fillers}{PROGRAM}")
    sources = [folder / "Large.cs", dotnet.SOURCES / "Support.cs"]
    processes.run(dotnet.compiler_command(folder / "Scenes.dll", sources), dotnet.ENVIRONMENT)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_names_and_lines(version):
    assembly = scratch.once("large-assembly", build) / "Scenes.dll"

    with dotnet.running(dotnet.command([tools.dotnet(version), assembly])) as process:
        stacks = CLI.stacks(process.subject)
        trace = dotnet.traces(process.output)["main"]

    assert ("Plain.Run", "Other.cs", 500) in [frame[:3] for frame in trace.frames]
    assert_scene("main", trace, stacks[trace.tid], version)
