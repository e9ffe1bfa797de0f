from mixbt import Frame, GapKind
from mixbt.commands.render_text import folded_report, text_report
from mixbt.commands.report import Stack
from mixbt.model.frames import STUB, Site
from mixbt.model.gaps import Gap


def frame(site, pc, sp):
    return Frame(site, pc, sp, stop=None)


CRASH = frame(Site("native", "native", "crash", module="/lib/libx.so"), 0x10, 0)
DESCEND = frame(Site("clr", "jit", "A.Descend", "A.cs", 7), 0x20, 0)
NO_LINE = frame(Site("clr", "jit", "B.Run", offset="IL_001a", module="/app/B.dll"), 0x30, 0)
THUNK = frame(Site("clr", STUB, "thunk"), 0x40, 0)


def stack(tid, *entries, name=None, signal=None):
    return Stack(tid, name, signal, None, {}, entries)


def test_text_folds_repeats_and_keeps_the_numbers():
    crashed = stack(
        7, CRASH, *[DESCEND] * 30, Gap(GapKind.SKIPPED, "why"), NO_LINE, THUNK, name="a\nb", signal=11
    )
    assert list(text_report([crashed], group=False)) == [
        r'Thread 7 "a\nb", SIGSEGV:',
        "#0  0x0000000000000010 in crash () from /lib/libx.so",
        "#1  0x0000000000000020 in [clr] A.Descend () at A.cs:7",
        "    ... the frame above repeats 29 more times, to frame 30",
        "mixbt: frames skipped: why",
        "#31 0x0000000000000030 in [clr] B.Run () at B.dll+IL_001a",
        "#32 0x0000000000000040 in <clr stub: thunk> ()",
    ]


def test_group_merges_threads_at_the_same_places():
    stacks = [stack(1, DESCEND), stack(2, THUNK), stack(3, frame(DESCEND.site, 0x99, 0), name="w")]
    assert list(text_report(stacks, group=True)) == [
        '2 threads (1, 3 "w"):',
        "#0  0x0000000000000020 in [clr] A.Descend () at A.cs:7",
        "",
        "Thread 2:",
        "#0  0x0000000000000040 in <clr stub: thunk> ()",
    ]


def test_folded_is_outermost_first_with_counts():
    odd = frame(Site("ark", "interpreted", "a;b"), 0, 0)
    stacks = [stack(1, CRASH, DESCEND), stack(2, odd, Gap(GapKind.NOTE, "a note")), stack(3, CRASH, DESCEND)]
    assert list(folded_report(stacks)) == ["[clr] A.Descend;crash 2", "[ark] a:b 1"]
