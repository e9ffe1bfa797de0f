"""What the plugin costs GDB as a process grows. Work is counted, since times vary with the machine."""

import shutil

from tests.support import album, java, programs
from tests.support.gdb_frontend import PRINT_IO_COUNTS, bytes_read_between
from tests.support.subjects import Launch

LISTING_SIZE = "python print(len(open(f'/proc/{gdb.selected_inferior().pid}/maps').read()))"
COUNT_CALLS = (
    "python import itertools, sys; calls = itertools.count(); sys.setprofile(lambda *_: next(calls))"
)


def test_breakpoints_with_no_runtime_do_not_list_the_mappings_again(gdb):
    launch = Launch([programs.compile_program("debugging/many_mappings.c")])

    listing, before, *stops, after = gdb.run_each(
        launch, LISTING_SIZE, PRINT_IO_COUNTS, *["continue"] * 40, PRINT_IO_COUNTS, before=["break tick"]
    )

    assert all("Breakpoint 1, tick" in stop for stop in stops)
    assert bytes_read_between(before, after) < int(listing) > 2_000_000


def test_each_further_library_costs_the_same_among_the_runtimes_signals(gdb, tmp_path):
    library = programs.compile_library("debugging/ticks.c")

    def calls_for(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        for number in range(count):
            shutil.copy(library, folder / f"lib{number}.so")
        launch = Launch([*java.launcher(17), "-Xint", "-Xmx32m", album.FOLDER / "Plugins.java", folder])
        transcript = gdb.transcript(launch, "python print(next(calls))", before=[COUNT_CALLS])
        assert transcript.program_output == f"{count}\n"
        return int(transcript.outputs[0])

    few, more, most = map(calls_for, (10, 110, 210))

    assert 0 < most - more < 1.2 * (more - few)
