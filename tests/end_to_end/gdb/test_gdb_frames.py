"""GDB's own commands on managed frames."""

import re

import pytest

from tests.support import album, java
from tests.support.album import AT_THE_CRASH, line_of
from tests.support.frontends import GDB12, GDBS, OLD_GDBS
from tests.support.java import ZERO

SOURCES = f"directory {album.FOLDER}"
CRASH_LINE = line_of("= crash(rows)")
DECODE = f'[hotspot] Album.décode (path="cat.png", rows=480) at Album.java:{CRASH_LINE}\n'
DECODE_SOURCE = f"{CRASH_LINE}\t        int result = crash(rows);\n"
LOCALS = ["widths = int[3] {3, 4, 5}", 'page = Album$Page {number = 4, title = "größe"}']


def without_addresses(text):
    return re.sub(r"0x[0-9a-f]{16} in ", "", text)


@pytest.mark.parametrize("gdb", [*GDBS, *OLD_GDBS])
def test_selecting_a_frame_shows_it_with_its_source_and_variables(gdb):
    commands = (
        "frame 2",
        "frame",
        "info args",
        "info locals",
        "print rows + 1",
        "frame apply level 2 -q -c print path * 2",
        "list",
        "up",
        "up",
        "down 2",
    )
    selected, again, arguments, variables, value, refused, listing, caller, outer, back = map(
        without_addresses, gdb.run_each(album.launch(), *commands, before=[SOURCES])
    )

    assert selected == again == back == f"#2  {DECODE}{DECODE_SOURCE}"
    assert arguments == 'path = "cat.png"\nrows = 480\n'
    assert variables.splitlines() == LOCALS
    assert value == "$1 = 481\n"
    assert "=" not in refused
    source = album.SOURCE.read_text().splitlines()
    assert listing.splitlines() == [f"{n}\t{source[n - 1]}" for n in range(CRASH_LINE - 5, CRASH_LINE + 5)]
    # All three are at one address, in the interpreter.
    assert caller.startswith(f"#3  [hotspot] Album.turn (page=1) at Album.java:{AT_THE_CRASH[2][2]}\n")
    assert outer.startswith(f"#4  [hotspot] Album.turn (page=2) at Album.java:{AT_THE_CRASH[3][2]}\n")


def test_gdb_12_leaves_an_objects_fields_off_a_frames_line():
    with java.running(17, "Threads", 1, 3) as process:
        select = "python next(t for t in gdb.selected_inferior().threads() if t.name == 'worker-0').switch()"
        _, backtrace = GDB12.run_each(process.subject, select, "bt")
        run = next(frame for frame in GDB12.parse_stack(backtrace).managed if frame.function.endswith(".run"))
        _, shown, arguments = GDB12.run_each(process.subject, select, f"frame {run.number}", "info args")
    assert re.search(r"run \(this=Threads\$1@0x\w+\) at ", shown)
    assert arguments.startswith('this = Threads$1 {name = "worker-0"')


def test_other_commands_follow_paths_through_the_function(gdb):
    right = {
        'output $mixbt("page.title")': '"größe"',
        r'printf "%d", $mixbt("widths[1] + page.number")': "8",
        'output $mixbt("page.size")': "mixbt: Album$Page has no field size; it has number, title\n",
        'display $mixbt("widths[2]")': "",
        "display": '1: $mixbt("widths[2]") = 5\n',
    }
    assert gdb.run_each(album.launch(), "frame 2", *right)[1:] == list(right.values())


def test_backtraces_of_every_extent_agree(gdb):
    outputs = gdb.run_each(album.launch(), "bt", "bt 3", "bt -9", "bt full 3", "up 3", "bt")
    whole, first, last = (output.splitlines() for output in outputs[:3])

    stack = gdb.parse_stack(outputs[0])
    assert [frame.brief for frame in stack.managed] == AT_THE_CRASH
    assert [frame.number for frame in stack.frames] == list(range(len(whole)))
    assert (first[:3], last) == (whole[:3], whole[-9:])
    assert outputs[3].splitlines()[4:6] == [" " * 8 + line for line in LOCALS]
    assert outputs[5] == outputs[0]


def test_native_frames_keep_their_spelling_and_their_variables(gdb):
    outputs = gdb.run_each(
        album.launch(),
        *("bt", "frame function Java_Album_visit", "print doubled", "bt -no-filters", "mixbt off", "bt"),
    )
    mixed, selected, doubled, unfiltered, _, off = outputs

    assert "pages=2)" in selected
    assert doubled == "$1 = 4\n"
    native = [line for line in mixed.splitlines() if "hotspot" not in line]
    assert len(native) > 8
    assert native == [line for line in unfiltered.splitlines() if not line.endswith(" in ?? ()")]
    assert "hotspot" not in off
    assert re.match(r"#0 .* Java_Album_crash .*\n#1 .* in \?\? \(\)\n", off)


def test_frames_beside_a_c_interpreter_can_be_selected(gdb):
    launch = album.launch(vm=ZERO)
    backtrace, each = gdb.run_each(launch, "bt 14", "frame apply 14 echo", before=[SOURCES])
    shown, selected = gdb.parse_stack(backtrace), gdb.parse_stack(each)
    assert [frame.brief for frame in shown.managed] == AT_THE_CRASH[:4]
    assert selected.functions == shown.functions


def test_print_limits_apply(gdb):
    *_, arguments, variables = gdb.run_each(
        album.launch(), "set print elements 2", "frame 2", "info args", "info locals"
    )
    assert arguments.splitlines()[0] == 'path = "ca"...'
    assert variables.splitlines()[0] == "widths = int[3] {3, 4...}"


def test_a_backtraces_own_options_apply_to_every_frame(gdb):
    outputs = gdb.run_each(
        album.launch(), *(f"bt -frame-arguments {how}" for how in ("all", "none", "presence"))
    )
    shown = [[frame.arguments for frame in gdb.parse_stack(text).managed[1:4]] for text in outputs]
    assert shown == [
        ['path="cat.png", rows=480', "page=1", "page=2"],
        ["path=..., rows=...", "page=...", "page=..."],
        ["...", "...", "..."],
    ]


def test_names_beyond_ascii_are_shown_under_the_c_locale(gdb):
    outputs = gdb.run_each(album.launch(), "bt 3", "frame 2", "info locals", env={"LANG": "C"})
    assert ["[hotspot] Album.décode (" in output for output in outputs[:2]] == [True, True]
    assert r'title = "gr\xf6\xdfe"' in outputs[2]


def test_source_with_windows_line_ends_is_found_in_a_folder_with_spaces(gdb, tmp_path):
    folder = tmp_path / "my sources"
    folder.mkdir()
    (folder / "Album.java").write_bytes(album.SOURCE.read_bytes().replace(b"\n", b"\r\n"))
    shown = gdb.run(album.launch(), "frame 2", before=[f'directory "{folder}"'])
    assert without_addresses(shown) == f"#2  {DECODE}{DECODE_SOURCE}"


def test_the_users_hooks_and_displays_survive(gdb, tmp_path):
    script = tmp_path / "hooks"
    script.write_text("define hook-up\nif 1\necho going up\\n\nend\nend\n")
    up, _, _, _, displays = gdb.run_each(
        album.launch(), "up", "display 6 * 7", "up", "stepi", "info display", before=[f"source {script}"]
    )
    assert up.startswith("going up\n#1 ")
    assert displays.endswith("y  6 * 7\n")


def test_generated_files_are_removed_at_exit(gdb, tmp_path):
    listing = gdb.run(album.launch(), "frame 2", f"shell ls {tmp_path}", env={"TMPDIR": tmp_path})
    assert "\nmixbt-" in listing
    assert list(tmp_path.glob("mixbt-*")) == []
