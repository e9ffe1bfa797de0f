"""`--html`, as a browser shows it."""

import re

import pytest

from tests.support import browser, dotnet, frontends, java, processes, programs, sampling, tools
from tests.support.cli_frontend import MIXBT

ODD_NAME = "</script><!-- <img src=x> $data & ñ"
CLERKS = 8


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as started:
        yield started


@pytest.fixture(scope="module")
def shop():
    with sampling.java_program("page/Shop.java", CLERKS, ODD_NAME) as process:
        yield process


def report(command, process, *options):
    return processes.run(
        [*MIXBT, command, process.pid, "--debug-file-directory", "", "--html", *options]
    ).output


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def without_ids(titles):
    return sorted(re.sub(r"Thread \d+ ", "", title) for title in titles)


@pytest.mark.parametrize("command", ["mixbt stacks --html", "mixbt why --html"])
def test_the_findings_and_the_graph_of_waits(frontend, command, shop, chromium):
    is_shell_why = frontend is frontends.CLI and "why" in command
    output = report("why", shop) if is_shell_why else frontend.run(shop.subject, command)

    with browser.opened(chromium, output) as page:
        assert texts(page, "nav a")[:4] == ["Findings", "Waits", "Merged stacks", "Threads"]
        assert texts(page, ".finding h3")[0] == "Deadlock: 2 threads wait for each other."
        assert without_ids(texts(page, ".node.stuck b")) == ['"audit"', '"checkout"']
        # The launcher waits for the end of the main thread.
        assert without_ids(texts(page, ".node:not(.stuck) b")) == [
            '"java"',
            '"main"',
            '"report-0" and 2 more',
        ]
        assert (page.locator("#graph g.stuck").count(), page.locator("#graph g").count()) == (2, 4)


def test_search_and_unfolding_by_keyboard_show_the_texts_frames(shop, chromium):
    (stack,) = (each for each in frontends.CLI.stacks(shop.subject).values() if each.name == "audit")

    with browser.opened(chromium, report("pid", shop)) as page:
        page.keyboard.type("/ledger.TOTAL")
        assert len(texts(page, "#list summary")) == 4
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        page.wait_for_selector("#list details[open] div.line")
        shown = [line for line in texts(page, "#list details[open] div.line") if line.startswith("#")]

    assert len(shown) == len(stack.frames)
    for line, frame in zip(shown, stack.frames, strict=True):
        assert re.match(rf"#{frame.number} .*{re.escape(frame.function or '??')}", line)


def test_the_tree_merges_threads_and_leads_to_them(shop, chromium):
    with browser.opened(chromium, report("pid", shop)) as page:
        (clerks,) = page.locator(".box", has_text=re.compile(rf"^{CLERKS} threads.*Shop\$Worker\.run")).all()
        assert page.locator("#tree .machinery", has_text="call_stub").count() == 0
        clerks.locator("button").first.press("Enter")
        assert len(texts(page, "#list summary")) == CLERKS
        page.check("#machinery")
        assert page.locator("#tree .machinery", has_text="call_stub").count() > 0


def test_the_targets_text_stays_text_and_values_need_full(shop, chromium):
    output = report("pid", shop)

    assert "sesame" not in output
    assert "sesame" in report("pid", shop, "--full")
    with browser.opened(chromium, output) as page:
        page.fill("#search", "<img")
        assert [f'"{ODD_NAME}"' in title for title in texts(page, "#list summary")] == [True]
        assert page.locator("img").count() == 0


def test_a_dotnet_page_keeps_text_as_text_and_an_exceptions_message_to_itself(chromium):
    library = programs.compile_library("clr/native.c")
    till = dotnet.application(tools.TEST_PROGRAMS / "page/Till.cs", library)
    with dotnet.running(dotnet.command([tools.dotnet(dotnet.NEWEST), till, f"{ODD_NAME}\x1b\n"])) as process:
        output, full = report("pid", process), report("pid", process, "--full")

    assert [(secret in output, secret in full) for secret in ("sesame", "card 4111")] == [(False, True)] * 2
    with browser.opened(chromium, output) as page:
        page.fill("#search", "<img")
        page.wait_for_selector("#list details[open] div.line")
        assert [rf'"{ODD_NAME}\x1b\n"' in title for title in texts(page, "#list summary")] == [True]
        (shown,) = texts(page, "#list details[open]")
        assert "Current exception: System.FormatException" in shown
        assert "[clr] Till.Zähle () at Till.cs:" in shown
        assert page.locator("img").count() == 0


def test_the_flame_graph_has_true_widths_and_zooms(shop, chromium):
    with browser.opened(chromium, report("pid", shop, "--samples", 2, "--interval", 0)) as page:
        everything = page.locator(".bar").first
        workers = page.locator(".bar", has_text="Shop$Worker.run")
        total = int(re.search(r"\((\d+)\)$", everything.get_attribute("title"))[1])
        width = everything.bounding_box()["width"]
        assert workers.bounding_box()["width"] == pytest.approx(width * 2 * (CLERKS + 5) / total, abs=1)
        workers.press("Enter")
        assert workers.bounding_box()["width"] == width


def test_a_cores_page_opens_with_the_crash(chromium):
    core = java.crash_core(17, "Threads", "8", "6")

    with browser.opened(chromium, frontends.CLI.run(core, "mixbt stacks --html")) as page:
        assert texts(page, ".finding h3")[0].startswith("Crash: SIGSEGV")
        assert '"main"' in texts(page, "#list details[open] summary")[0]


@pytest.mark.exhaustive
def test_many_threads_are_drawn_in_parts_and_all_are_searched(chromium):
    with sampling.java_program("page/Shop.java", 2000) as process:
        output = report("pid", process)

    with browser.opened(chromium, output) as page:
        assert page.locator("*").count() < 5000
        page.fill("#search", "clerk-1999")
        assert page.locator("#list details[open] div.line", has_text="Shop.serve").count() == 10
