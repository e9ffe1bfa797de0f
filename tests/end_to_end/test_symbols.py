"""Stripped frames in reports, and the ways in which they get their names: symbols, debuginfod, or later."""

import contextlib
import json
import re
import shutil
import socket
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

import pytest

import mixbt as api
from tests.support import cores, frontends, native, processes, programs, scratch, symbols, terminals, tools
from tests.support.cli_frontend import MIXBT
from tests.support.symbols import FRAMES, library_frames, mixbt

BARE = [(None, None), ("crash", None), ("enter", None)]


def report(*options, core=None, env=None):
    result = mixbt("core", core or symbols.core(), "--json", *options, env=env)
    assert result.status == 0, result
    return json.loads(result.output)


def debug_file():
    return native.objcopy(symbols.library(), "--only-keep-debug")


def core_without_its_library():
    copy = scratch.new_folder("library")
    shutil.copy(symbols.stripped_library(), copy)
    core = cores.kernel_core(symbols.launch(copy)).path
    shutil.rmtree(copy)
    return core


def test_a_stripped_frame_shows_its_module_and_offset():
    bare = report()
    frame = bare["threads"][0]["frames"][0]
    offset, path = frame["module_offset"], symbols.stripped_library()
    assert library_frames(bare) == BARE
    assert [module for module in bare["modules"] if module["name"] == "libcodec.so"] == [
        {
            "name": "libcodec.so",
            "path": str(path),
            "build_id": symbols.build_id(path),
            "base": hex(int(frame["pc"], 16) - int(offset, 16)),
        }
    ]
    assert processes.run(["addr2line", "-fe", symbols.library(), offset]).output.split()[0] == "pixel_at"
    assert mixbt("core", symbols.core()).output.splitlines()[1].endswith(f" in ?? () from {path}+{offset}")
    assert mixbt("core", symbols.core(), "--folded").output.endswith(f";crash;libcodec.so+{offset} 1\n")
    assert f"  in ?? (libcodec.so+{offset})" in mixbt("why", symbols.core()).output.splitlines()


@pytest.mark.parametrize("form", ["folder", "file", "archive", "nested archive"])
def test_symbols_are_found_by_build_id_whatever_their_name(tmp_path, form):
    folder = tmp_path / "my symbols"
    (folder / "a/b").mkdir(parents=True)
    (folder / "a/loop").symlink_to(folder)
    shutil.copy(symbols.library("-O1"), folder)
    shutil.copy(symbols.stripped_library(), folder / "a")
    place = file = shutil.copy(debug_file(), folder / "a/b/renamed")
    if "archive" in form:
        place = shutil.make_archive(tmp_path / "app-symbol", "zip", folder / "a/b")
    if form == "nested archive":
        with zipfile.ZipFile(tmp_path / "shop.app", "w", zipfile.ZIP_DEFLATED) as outer:
            outer.write(place, "entry.hap")
        place = tmp_path / "shop.app"
    place = {"folder": folder, "file": file}.get(form, place)
    found = report("--symbols", symbols.library("-O1"), "--symbols", place)
    assert (library_frames(found), found["problems"]) == (FRAMES, [])


def test_a_missing_library_is_taken_from_the_symbols_only_if_it_is_the_same_build():
    core = core_without_its_library()
    other = report("--symbols", symbols.library("-O1"), core=core)
    assert set(library_frames(other)) == {(None, None)}
    assert f"{symbols.library('-O1')} is of another build" in other["problems"][0]
    with api.open_core(core, symbols=[symbols.library().parent]) as process:
        frames = [frame for frame in process.threads()[0].frames() if frame.module == "libcodec.so"]
        assert ([(frame.function, frame.line) for frame in frames], process.problems()) == (FRAMES, [])


def test_a_live_process_takes_symbols():
    program = programs.compile_program("native/waits.c")
    with processes.running([native.objcopy(program, "--strip-all")]) as process:
        assert " in main () at " not in mixbt("pid", process.pid).output
        assert " in main () at " in mixbt("pid", process.pid, "--symbols", program).output
        assert '"function": "main"' in mixbt("why", process.pid, "--json", "--symbols", program).output


def test_debuggers_take_symbols_from_the_environment(debugger):
    core = cores.kernel_core(symbols.launch())
    env = {"MIXBT_SYMBOLS": f"{scratch.new_folder('empty')}:{debug_file()}"}
    (output,) = debugger.transcript(core, "mixbt stacks --json", env=env).outputs
    assert library_frames(json.JSONDecoder().raw_decode(output, output.index("{"))[0]) == FRAMES
    assert "libcodec.so+0x" not in frontends.GDB.transcript(core, "bt").outputs[0]


def test_symbols_that_cannot_be_used_are_named(tmp_path):
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4" + bytes(99))
    (tmp_path / "notes.tar").write_text("notes")
    problems = report("--symbols", tmp_path / "cut.zip", "--symbols", tmp_path / "notes.tar")["problems"]
    assert [re.search(r"cut.zip: .* damaged|notes.tar is no ELF", each) is not None for each in problems] == [
        True
    ] * 2
    assert mixbt("core", symbols.core(), "--symbols", tmp_path / "absent").status == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_is_filled_in_as_if_the_symbols_had_been_there(tmp_path, encoding):
    saved = json.dumps(report(), indent=2, sort_keys=encoding == "utf-16")
    (tmp_path / "report.json").write_text(f"mixbt: warning: saved too\n{saved}\n", encoding, newline="\r\n")
    filled = mixbt("symbolize", tmp_path / "report.json", "--symbols", debug_file()).output
    assert json.loads(filled) == report("--symbols", debug_file())
    assert mixbt("symbolize", "--symbols", debug_file(), "-", stdin=filled.encode()).output == filled


def test_saved_samples_are_filled_in(tmp_path):
    source = tmp_path / "waits.c"
    source.write_text('#include <unistd.h>\nint main(void) { write(1, "ready\\n", 6); for (;;) pause(); }\n')
    program = programs.compile_program(source)
    with processes.running([native.objcopy(program, "--strip-all")]) as running:
        saved = mixbt("pid", running.pid, "--samples", 1, "--json").output
    filled = mixbt("symbolize", "-", "--symbols", program, stdin=saved.encode()).output
    before, after = (
        [frame["line"] for frame in json.loads(text)["stacks"][0]["frames"] if frame["function"] == "main"]
        for text in (saved, filled)
    )
    assert (before, after) == ([], [2])


def test_a_saved_report_reads_as_the_brief_text_of_its_core():
    saved = json.dumps(report()).encode()
    for options in ((), ("--symbols", debug_file())):
        text = mixbt("symbolize", "-", "--brief", *options, stdin=saved).output.splitlines()
        direct = mixbt("core", symbols.core(), "--brief", *options).output.splitlines()
        # JSON does not keep the address of the fault.
        assert direct[0].startswith(text[0].removesuffix(":"))
        assert text[1:] == direct[1:]


def test_saved_samples_in_one_function_become_one_stack():
    saved = report()
    (thread,) = saved["threads"]
    first, *callers = thread["frames"]
    moved = first | {name: hex(int(first[name], 16) + 1) for name in ("pc", "module_offset")}
    saved.update(threads=[], samples=4, running=True, seconds=1, stopped_seconds=0)
    saved["stacks"] = [
        {"threads": [{"tid": 7, "name": "w", "count": count}], "incomplete": None, "frames": [top, *callers]}
        for count, top in ((3, first), (1, moved))
    ]

    def headings(*options):
        text = mixbt("symbolize", "-", "--brief", *options, stdin=json.dumps(saved).encode()).output
        return re.findall(r"(?m)^(.*), in thread 7", text)

    assert headings() == ["75.0% (3)", "25.0% (1)"]
    assert headings("--symbols", debug_file()) == ["100.0% (4)"]


def test_a_saved_reports_text_stays_text():
    saved = json.loads(mixbt("why", symbols.core(), "--json").output)
    thread, odd = saved["threads"][0], "\x1b[2J"
    saved["findings"][0].update(summary=odd, details=[odd])
    thread.update(name=odd, exception=odd, incomplete=odd)
    thread["frames"][0].update(runtime=odd, function=odd, offset=odd, holds=[odd], uncertain=odd)
    text = mixbt("symbolize", "-", "--brief", stdin=json.dumps(saved).encode()).output
    assert (text.count("\x1b"), text.count(r"\x1b[2J")) == (0, 10)

    thread["frames"][0]["function"] = 7
    result = mixbt("symbolize", "-", "--brief", stdin=json.dumps(saved).encode())
    assert (result.status, result.output, "damaged" in result.warnings[-1]) == (1, "", True)


def test_a_finding_gives_a_stripped_frames_offset(tmp_path):
    source = tmp_path / "relocks.c"
    source.write_text(
        "#include <pthread.h>\n#include <unistd.h>\nstatic pthread_mutex_t lock;\n"
        "static void *take(void *none) { pthread_mutex_lock(&lock); pthread_mutex_lock(&lock); return 0; }\n"
        "int main(void) { pthread_t other; pthread_create(&other, 0, take, 0);\n"
        "  while (*(volatile int *)&lock != 2) usleep(1000);\n"
        '  write(1, "ready\\n", 6); for (;;) pause(); }\n'
    )
    with processes.running([native.objcopy(programs.compile_program(source), "--strip-all")]) as running:
        text = mixbt("why", running.pid).output
    (place,) = re.findall(r"(?m)^ +in \?\? \((.+\+0x\w+)\)$", text)
    assert f"?? () from {place}\n      waits for the pthread mutex" in text


def test_a_saved_finding_still_points_at_its_frame():
    saved = json.loads(mixbt("why", symbols.core(), "--json").output)
    saved["findings"] = [{"kind": "crash", "threads": [saved["threads"][0]["tid"]], "frame": 1}]
    filled = json.loads(
        mixbt("symbolize", "-", "--symbols", debug_file(), stdin=json.dumps(saved).encode()).output
    )
    assert filled["threads"][0]["frames"][filled["findings"][0]["frame"]]["function"] == "crash"


def test_a_saved_report_is_not_filled_in_from_another_build():
    saved = report()
    result = mixbt("symbolize", "-", "--symbols", symbols.library("-O1"), stdin=json.dumps(saved).encode())
    assert json.loads(result.output) == saved
    wanted = f"missing: {symbols.stripped_library()} with build ID {symbols.build_id(symbols.library())}; "
    assert ["is of another build" in line for line in result.warnings if line.startswith(wanted)] == [True]


def test_a_report_of_the_first_release_comes_back_whole():
    saved = (tools.CHECKOUT / "tests/end_to_end/first_release_report.json").read_bytes()
    result = mixbt("symbolize", "-", "--symbols", debug_file(), stdin=saved)
    assert (result.status, result.output) == (0, saved.decode())
    assert ["an older mixbt" in line for line in result.warnings] == [True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"format": 1, "threads": [{"ti', "cut short"),
        (b'{"format": 2}', "of format 2"),
        (b'{"format": 1, "modules": [], "threads": [7]}', "damaged"),
        (b"", "is empty"),
        (b"\x7fELF\2\1", "is not text"),
    ],
)
def test_what_cannot_be_filled_in_is_refused(text, cause):
    result = mixbt("symbolize", "-", stdin=text)
    assert (result.status, result.output, [cause in line for line in result.warnings]) == (1, "", [True])


@pytest.fixture(scope="module")
def server():
    """The URL of a real debuginfod that serves the library and a program."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folder = scratch.new_folder("served")
    served = [
        shutil.copy(each, folder) for each in (symbols.library(), programs.compile_program("native/waits.c"))
    ]
    argv = [tools.program("debuginfod"), "-d", ":memory:", "-p", port, "-F", folder]
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    confined = {"LD_PRELOAD": programs.compile_library("native/loopback_only.c")}
    with processes.running(argv, confined, ready=None) as process:
        deadline = time.monotonic() + processes.TIME_LIMIT
        while True:
            with contextlib.suppress(OSError):
                if "started http server" in process.output:
                    for file in served:
                        direct.open(f"{url}/buildid/{symbols.build_id(file)}/executable").close()
                    break
            assert time.monotonic() < deadline, process.output
            time.sleep(processes.POLL_INTERVAL)
        yield url


def test_the_server_listens_on_loopback_only(server):
    port = int(server.rpartition(":")[2])
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    listening = re.findall(rf"(\w+):{port:04X} 0+:0000 0A ", tables)
    assert {address.removeprefix("0000000000000000FFFF0000") for address in listening} == {"0100007F"}


def client(urls, cache):
    return {"DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": cache, "no_proxy": "*"}


def test_debuginfod_is_asked_only_on_request_and_its_cache_always(server, tmp_path):
    env = client(server, tmp_path)
    assert library_frames(report(env=env)) == BARE
    assert list(tmp_path.iterdir()) == []
    downloaded = mixbt("core", symbols.core(), "--json", "--debuginfod", env=env)
    assert (library_frames(json.loads(downloaded.output)), downloaded.warnings) == (FRAMES, [])
    assert library_frames(report(env=client("", tmp_path))) == FRAMES


def test_a_live_process_goes_on_before_anything_is_downloaded(server, tmp_path, monkeypatch):
    for name, value in client(server, tmp_path).items():
        monkeypatch.setenv(name, str(value))
    stripped = native.objcopy(programs.compile_program("native/waits.c"), "--strip-all")
    with processes.running([stripped]) as running:
        with api.attach(running.pid, debuginfod=True) as process:
            snapshot = process.threads()[0].snapshot()
            assert "main" not in [frame.function for frame in snapshot.stack()]
            assert list(tmp_path.iterdir()) == []
        assert "main" in [frame.function for frame in snapshot.stack()]


def test_a_library_that_a_core_lacks_is_downloaded(server, tmp_path):
    found = report("--debuginfod", core=core_without_its_library(), env=client(server, tmp_path))
    assert (library_frames(found), found["problems"]) == (FRAMES, [])


def test_the_cache_of_the_real_client_is_found(server, tmp_path):
    env = client(server, "") | {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path / "caches"}
    find = [tools.program("debuginfod-find"), "debuginfo", symbols.build_id(symbols.library())]
    processes.run(["env", "-u", "DEBUGINFOD_CACHE_PATH", *find], env)
    assert library_frames(report(env=env)) == FRAMES


def test_a_download_shows_progress_on_a_terminal(server, tmp_path):
    (tmp_path / "report.json").write_text(json.dumps(report()))
    settings = [f"{name}={value}" for name, value in client(server, tmp_path).items()]
    command = ["env", *settings, *MIXBT, "symbolize", str(tmp_path / "report.json"), "--debuginfod"]
    with terminals.running(
        ["sh", "-c", 'echo ready; read line; "$@"; read line', "sh", *command], "ready"
    ) as terminal:
        assert re.search(r"libcodec\.so: +\d+%", terminal.type("\n", "pixel_at"))


def test_a_server_that_is_down_is_named_once_and_the_next_is_asked(server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}"
        found = report("--debuginfod", env=client(f"http://{down} {server}/", tmp_path))
    assert (library_frames(found), [down in problem for problem in found["problems"]]) == (FRAMES, [True])
    assert ["names no server" in problem for problem in report("--debuginfod")["problems"]] == [True]


def test_a_download_of_another_build_is_neither_used_nor_kept(tmp_path):
    served = tmp_path / "buildid" / symbols.build_id(symbols.library())
    served.mkdir(parents=True)
    shutil.copy(symbols.library("-O1"), served / "debuginfo")
    argv = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"]
    with processes.running(argv, ready="Serving", cwd=tmp_path) as process:
        url = re.search(r"http://[\d.:]+", process.output)[0]
        found = report("--debuginfod", env=client(url, tmp_path / "cache"))
    assert (library_frames(found), ["not of that build" in each for each in found["problems"]]) == (
        BARE,
        [True],
    )
    assert list((tmp_path / "cache").glob("*/*")) == []
