""".NET code that hot reload has changed, and assemblies and sources that are not those that were loaded."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from mixbt.adapters.common.sources import SourceSearch
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.process.age import is_rewritten_under_process
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.releases import RELEASES
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import cores, dotnet, processes, scratch, tools
from tests.support.dotnet_checks import expected, shown
from tests.support.frontends import CLI, GDB

EDITED = "no line: hot reload has changed Job.dll since its PDB was made"


def job_folder():
    def build(folder):
        libraries = list((dotnet.sdk() / "Roslyn/bincore").glob("Microsoft.CodeAnalysis*.dll"))
        options = [f"-r:{each}" for each in libraries if "VisualBasic" not in each.name]
        editor = dotnet.assembly("Edit", *options, support=False, version=dotnet.NEWEST)
        for library in libraries:
            (editor.parent / library.name).symlink_to(library)
        argv = [tools.dotnet(dotnet.NEWEST), editor, folder, tools.dotnet_runtime(dotnet.OLDEST)]
        processes.run(argv, dotnet.ENVIRONMENT)

    return scratch.once("hot-reload", build)


def reloaded(version, mode):
    env = {"DOTNET_MODIFIABLE_ASSEMBLIES": "debug"}
    return cores.kernel_core(dotnet.launch("Reload", job_folder(), mode, version=version, env=env))


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_an_edited_assembly_has_no_lines_or_names_of_its_old_code(version):
    core = reloaded(version, "edit")

    stack, text = CLI.stacks(core).stopped, CLI.run(core, "mixbt stacks --full")

    frames = dotnet.traces(core.output)["crash"].frames
    added, run = frames[1:3]
    assert (added.function, run.function) == ("Job.Added", "Job.Run")
    assert shown(stack)[1:3] == [
        (f"Job.dll!{added.token:#010x}", f"IL_{added.il_offset:04x}"),
        ("Job.Run", f"IL_{run.il_offset:04x}"),
    ]
    assert stack.managed[3].line == frames[3].line
    assert text.count(EDITED) == 2
    assert "Job.Run (arg0=System.Action" in text
    assert "old = " not in text


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_an_assembly_that_could_be_edited_keeps_its_lines(version):
    core = reloaded(version, "keep")

    stack = CLI.stacks(core).stopped

    assert shown(stack) == expected(dotnet.traces(core.output)["crash"])
    assert ("Job.Run", "Job.cs", 4) in shown(stack)


@pytest.mark.parametrize("step", [4, -4])
@pytest.mark.parametrize("entry", ["Module.Flags", "PEAssembly.MDImportIsRW"])
def test_an_edit_is_noticed_when_one_of_its_signs_has_moved(monkeypatch, entry, step):
    table = RELEASES[8].offsets
    monkeypatch.setitem(table, entry, table[entry] + step)
    session = Session(Target(CoreSource(str(reloaded(8, "edit").path))), ())

    entries = walk(session, known_threads(session)[0])

    sites = [each.site for each in entries if isinstance(each, ManagedFrame)]
    assert [site.line for site in sites if site.function == "Job.Run"] == [None]
    assert any("known layout" in problem for problem in session.problems())


@pytest.fixture
def app():
    folder = scratch.new_folder("app")
    shutil.copytree(dotnet.assembly("Values").parent, folder, dirs_exist_ok=True)
    return folder / "Values.dll"


def running(app):
    return dotnet.running(dotnet.command([tools.dotnet(dotnet.NEWEST), app]))


def rewrite(path, old=b"", new=b""):
    """In place, and dated well after anything that has run."""
    data = path.read_bytes()
    assert old in data
    with open(path, "r+b") as file:
        file.write(data.replace(old, new))
    os.utime(path, (time.time() + 60,) * 2)


def refusal(app, moment):
    proof = "nothing proves that it is the build that was loaded"
    return f"{app} is newer than the {moment}, and {proof}, so it is not used"


def test_with_no_witness_a_newer_file_is_not_used_and_status_lists_an_older_one(app):
    core = cores.kernel_core(dotnet.command([tools.dotnet(dotnet.NEWEST), app, "crash"]))
    before = GDB.run(core, "mixbt status")
    rewrite(app, b"Integers\0", b"Imposter\0")
    after = CLI.stacks(core).text

    assert f"unproven: {app} " in before
    assert "newer" not in before
    assert refusal(app, "core") in after
    assert "Values.dll!0x06" in after
    assert "Values.Program" not in after

    app.write_bytes(app.read_bytes() + bytes(512))

    assert f"{app} is not the assembly that the target loaded" in CLI.stacks(core).text


def test_a_deployment_that_keeps_the_date_of_its_build_is_noticed_too(app):
    core = cores.kernel_core(dotnet.command([tools.dotnet(dotnet.NEWEST), app, "crash"]))
    before = CLI.stacks(core).text
    rewrite(app)
    os.utime(app, (time.time() - 3600,) * 2)

    assert "newer" not in before
    assert refusal(app, "core") in CLI.stacks(core).text


def test_a_copy_under_a_sysroot_serves_in_place_of_a_newer_file(app, tmp_path):
    core = cores.kernel_core(dotnet.command([tools.dotnet(dotnet.NEWEST), app, "crash"]))
    before = shown(CLI.stacks(core).stopped)
    shutil.copytree(app.parent, tmp_path / app.parent.relative_to("/"))
    rewrite(app, b"Integers\0", b"Imposter\0")

    assert shown(CLI.stacks(core._replace(sysroot=tmp_path)).stopped) == before


def test_a_file_that_is_overwritten_under_a_process_is_not_used(app):
    with running(app) as process:
        before = CLI.stacks(process.subject).text
        rewrite(app, b"Integers\0", b"Imposter\0")
        after = CLI.stacks(process.subject).text

    assert "newer" not in before
    assert "Values.Program.Integers" in before
    assert refusal(app, "process") in after
    assert "Imposter" not in after


def test_a_file_that_is_created_while_a_process_runs_does_not_count_as_rewritten(tmp_path):
    """Otherwise no plugin that is installed late would have names."""
    with processes.running(["cat"], ready=None) as process:
        source, plugin = ProcessSource(process.pid), tmp_path / "Plugin.dll"
        plugin.write_bytes(b"first")
        os.utime(plugin, (time.time() + 1,) * 2)
        as_new = is_rewritten_under_process(source, str(plugin))
        rewrite(plugin)

        assert (as_new, is_rewritten_under_process(source, str(plugin))) == (False, True)


@pytest.mark.parametrize("kind", ["mini", "heap"])
def test_a_dump_that_holds_bytes_of_the_assembly_outranks_the_file(app, kind):
    with running(app) as process:
        core = dotnet.createdump(process, kind, dotnet.NEWEST)
    stamp = app.read_bytes().partition(b"PE\0\0")[2][:8]
    rewrite(app, b"Integers\0", b"Imposter\0")
    rewrite(app, stamp, stamp[:4] + b"next")

    text = CLI.stacks(core).text

    assert "Imposter" not in text
    assert "Values.Program.Integers" in text or f"{app} is not the assembly that the target loaded" in text


def listing(subject):
    """The source that a debugger is given for Main, or why it is given none."""
    session = Session(Target(CoreSource(str(cores.kernel_core(subject).path))), ())
    frames = [entry for entry in walk(session, known_threads(session)[0]) if isinstance(entry, ManagedFrame)]
    site = frames[-1].site
    found = SourceSearch(session.target).find(site, [site.source_path], [])
    return Path(found.path).read_text() if found.path else found.refusal


def compiled_from(text, *options):
    """A launch of a program whose only source file is returned too."""
    folder = scratch.new_folder("sourced")
    shutil.copytree(dotnet.assembly("Values").parent, folder, dirs_exist_ok=True)
    source = folder / "Sourced.cs"
    source.write_text(text)
    processes.run(dotnet.compiler_command(folder / "Values.dll", [source], *options), dotnet.ENVIRONMENT)
    return dotnet.command([tools.dotnet(dotnet.NEWEST), folder / "Values.dll"]), source


PROGRAM = """class Sourced {
    [System.Runtime.InteropServices.DllImport("native")] static extern int crash(int token);
    static int Main() => crash(0) + 1; // as compiled
}
"""


REORDERED = """class Sourced {
    [System.Runtime.InteropServices.DllImport("native")] static extern int crash(int token);
    static int total;
    static void Main() {
        %s
        %s
    }
}
"""


def test_a_rebuild_of_the_same_size_is_told_by_the_jits_records():
    statements = ("total = 1000;", "crash(0);")
    subject, source = compiled_from(REORDERED % statements, "-optimize-")
    core, app = cores.kernel_core(subject), source.with_name("Values.dll")
    before, size = CLI.stacks(core), app.stat().st_size
    source.write_text(REORDERED % statements[::-1])
    processes.run(dotnet.compiler_command(app, [source], "-optimize-"), dotnet.ENVIRONMENT)
    os.utime(core.path, (time.time() + 60,) * 2)

    after = CLI.stacks(core)

    assert app.stat().st_size == size
    assert shown(before.stopped)[-1] == ("Sourced.Main", "Sourced.cs", 6)
    assert shown(after.stopped)[-1] == ("Sourced.Main", "IL_000b")
    assert f"{app} does not hold the code that the JIT compiled" in after.text


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_a_source_file_is_shown_only_if_it_has_the_pdbs_checksum(algorithm):
    subject, source = compiled_from(PROGRAM, f"-checksumalgorithm:{algorithm}")

    source.write_text(PROGRAM, encoding="utf-8-sig", newline="\r\n")
    resaved = listing(subject)
    source.write_text(PROGRAM.replace("as compiled", "edited since"))
    edited = listing(subject)

    assert "as compiled" in resaved
    assert "edited since" not in edited
    assert "its checksum is not that of the file that was compiled" in edited


@pytest.mark.parametrize("text", [PROGRAM + "//\n" * 500, PROGRAM], ids=["deflated", "stored"])
def test_a_source_that_is_embedded_in_the_pdb_is_shown(text):
    subject, source = compiled_from(text, "-embed")
    source.unlink()

    assert "as compiled" in listing(subject)


@pytest.mark.parametrize("options", [(), ("-embed",)], ids=["refused", "embedded"])
def test_gdb_never_lists_an_edited_source_file(options):
    subject, source = compiled_from(PROGRAM, *options)
    core = cores.kernel_core(subject)
    source.write_text(PROGRAM.replace("as compiled", "edited since"))
    number = re.search(r"#(\d+) .*Sourced\.Main", GDB.run(core, "bt"))[1]

    text = GDB.run(core, f"up {number}", "list")

    assert "edited since" not in text
    if options:
        assert text.count("// as compiled") == 2
    else:
        assert text.count("its checksum is not that of the file that was compiled") == 1


def test_an_assembly_is_not_called_missing_when_a_dump_lacks_the_runtimes_records(monkeypatch):
    """Which buckets of the runtime's tables a mini dump holds depends on addresses, so a gap is made."""
    session = Session(Target(CoreSource(str(reloaded(dotnet.NEWEST, "keep").path))), ())
    target, (runtime,) = session.target, session.runtimes
    library = next(each for each in target.mappings if each.path.endswith("System.Private.CoreLib.dll"))
    monkeypatch.setattr(runtime.places.code_map, "find", lambda _: target.memory.u64(8))

    with pytest.raises(TargetError, match="the core lacks the runtime's record of this code"):
        runtime.places.at(library.start + 1, False)

    assert session.problems() == []
