"""What editors get from GDB/MI and from GDB's DAP server."""

import json
import re

import pytest

from tests.support import album, cores, dap, tools
from tests.support import mi as mi_client
from tests.support.album import AT_THE_CRASH
from tests.support.frontends import GDB, GDB18

PATH = r'"$mixbt(\"widths[1]\")"'
SOURCES = f"directory {album.FOLDER}"
MANAGED = "[hotspot] "
WITH_PATHS = [
    (MANAGED + function, str(album.SOURCE) if line else file, line) for function, file, line in AT_THE_CRASH
]


def mi(command):
    return f'interpreter-exec mi "{command}"'


def records(text):
    """The innermost tuples of an MI result. Its strings are C strings of UTF-8 bytes."""
    tuples = re.findall(r'\{((?:[\w-]+="(?:[^"\\]|\\.)*",?)+)\}', text)
    fields = (re.findall(r'([\w-]+)="((?:[^"\\]|\\.)*)"', each) for each in tuples)
    return [
        {name: value.encode().decode("unicode_escape").encode("latin-1").decode() for name, value in pairs}
        for pairs in fields
    ]


def test_mi_lists_numbered_frames_with_full_paths_and_variables(gdb):
    _, frames, depth, variables = gdb.run_each(
        album.launch(),
        mi("-enable-frame-filters"),
        mi("-stack-list-frames"),
        mi("-stack-info-depth"),
        mi("-stack-list-variables --thread 2 --frame 2 --all-values"),
        before=[SOURCES],
    )

    assert frames.startswith("^done,stack=[")
    listed = records(frames)
    assert [frame["level"] for frame in listed] == [str(level) for level in range(len(listed))]
    assert depth.startswith(f'^done,depth="{len(listed)}"')
    managed = [frame for frame in listed if frame["func"].startswith(MANAGED)]
    assert [(f["func"], f["file"], int(f.get("line", 0)) or None) for f in managed] == WITH_PATHS
    assert [(variable["name"], variable["value"]) for variable in records(variables)] == [
        ("path", '"cat.png"'),
        ("rows", "480"),
        ("widths", "int[3] {3, 4, 5}"),
        ("page", 'Album$Page {number = 4, title = "größe"}'),
    ]


def test_dap_gives_frames_sources_and_variables():
    program, *arguments = map(str, album.launch().argv)
    settings = [
        "set auto-load off",
        "set debug-file-directory",
        f"source {tools.CHECKOUT}/gdbinit.py",
        SOURCES,
    ]
    options = [word for setting in settings for word in ("-iex", setting)]
    with dap.serving([tools.gdb(18), "-nx", "-q", *options, "--interpreter=dap"]) as client:
        client.request("initialize", adapterID="gdb")
        client.send("launch", program=program, args=arguments)
        client.request("configurationDone")
        frames = client.request("stackTrace", threadId=client.event("stopped")["threadId"])["stackFrames"]
        variables = {
            variable["name"]: variable["value"]
            for scope in client.request("scopes", frameId=frames[2]["id"])["scopes"]
            if scope["name"] != "Registers"
            for variable in client.request("variables", variablesReference=scope["variablesReference"])[
                "variables"
            ]
        }

    assert len({frame["id"] for frame in frames}) == len(frames)
    managed = [frame for frame in frames if frame["name"].startswith(MANAGED)]
    assert [(f["name"], f["source"].get("path"), f["line"]) for f in managed if f["line"]] == [
        place for place in WITH_PATHS if place[2]
    ]
    assert variables == {
        "path": '"cat.png"',
        "rows": "480",
        "widths": "int[3] {3, 4, 5}",
        "page": 'Album$Page {number = 4, title = "größe"}',
    }


def test_the_documented_launch_configuration_loads_the_plugin(gdb):
    manual = (tools.CHECKOUT / "docs/editors.md").read_text()
    configuration = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])["configurations"][0]
    setup = [
        command["text"].replace("/path/to/mixbt", str(tools.CHECKOUT))
        for command in configuration["setupCommands"]
    ]

    frames = gdb.run(album.launch(), mi("-stack-list-frames"), plugin=False, before=map(mi, setup))

    assert [frame["func"] for frame in records(frames)][1:5] == [place[0] for place in WITH_PATHS[:4]]


@pytest.mark.parametrize(("gdb", "is_live"), [(GDB, True), (GDB18, False)])
def test_mi_names_frames_and_makes_variable_objects_with_no_console_command(gdb, is_live):
    subject = album.launch() if is_live else cores.kernel_core(album.launch())
    with mi_client.session(gdb, subject) as (client, _):
        for command in ("-enable-frame-filters", "-enable-pretty-printing"):
            client.send(command)
        frames = records(client.send("-stack-list-frames"))
        level = next(int(frame["level"]) for frame in frames if frame["func"].endswith("décode"))

        def look():
            # This takes GDB through the other threads.
            client.send("-thread-info")
            at = f"--thread {2 if is_live else 1} --frame"
            callers = [records(client.send(f"-stack-info-frame {at} {level + up}"))[0] for up in range(3)]
            made = [client.send(f"-var-create {at} {level} - * {each}") for each in ("rows", PATH)]
            return (
                [(each["func"].removeprefix(MANAGED), each["file"], int(each["line"])) for each in callers],
                [re.search(r'value="(\w+)"', each)[1] for each in made],
            )

        assert look() == (AT_THE_CRASH[1:4], ["480", "4"])
        if is_live:
            assert (
                records(client.send("-stack-info-frame --thread 2 --frame 1"))[0]["addr"] == frames[1]["addr"]
            )
            # A write to a register drops the symbols. Listing a managed frame's variables brings them back.
            client.send("set var $pc = $pc")
            client.send(f"-stack-list-variables --thread 2 --frame {level} 0")
            assert look() == (AT_THE_CRASH[1:4], ["480", "4"])
