"""Random stops in HotSpot that judge lines, inlined frames and values: `python -m benchmarks.hotspot_ledger`.

It needs the tools of the exhaustive tests.
"""

import sys
from collections import Counter

from tests.support import java, java_ledger, tools

RELEASES = (*tools.JDK_VERSIONS, *tools.UNSTABLE_JDK_VERSIONS)
COLLECTORS = (
    (11, "-XX:+UseParallelGC"),
    (17, "-XX:+UseSerialGC"),
    (21, "-XX:+UseShenandoahGC"),
    (17, "-XX:+UseZGC"),
    (21, "-XX:+UseZGC"),
    (21, "-XX:+UseZGC -XX:+ZGenerational"),
    (25, "-XX:+UseZGC"),
    (27, "-XX:+UseZGC"),
)
CASES = (
    *(
        (vm, mode, "", count)
        for vm in RELEASES
        for mode, count in (("tiered", 600), ("C1", 200), ("interpreted", 200))
    ),
    (java.ZERO, "interpreted", "", 1000),
    *((vm, "tiered", options, 400) for vm, options in COLLECTORS),
    *((vm, "tiered", "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints", 400) for vm in (8, 17, 25)),
)
COLUMNS = (
    "stops",
    "partial stacks",
    "stops with a place withheld",
    "lines",
    "values",
    "values withheld",
    "wrong",
)


def main() -> int:
    total: Counter[str] = Counter()
    print(f"| Case | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|")
    for vm, mode, options, count in CASES:
        verdicts = java_ledger.campaign(vm, mode, count, options.split())
        counts = verdicts.counts + Counter(wrong=len(verdicts.wrong))
        print(f"| {vm} {mode} {options} | {' | '.join(str(counts[name]) for name in COLUMNS)} |", flush=True)
        for stop in verdicts.wrong:
            print(stop, file=sys.stderr)
        total += counts
    print("\n" + "\n".join(f"{name}: {count}" for name, count in total.items()))
    return 1 if total["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
