"""The full campaign of random stops and single steps in HotSpot: `python -m benchmarks.hotspot_stops`."""

import sys

from tests.support import java, java_stops

STOPS = 2000
RUNS_OF_STEPS, STEPS = 20, 500


def main() -> int:
    cases = [
        (vm, mode) for vm in java.VMS for mode in java_stops.MODES if vm != java.ZERO or mode == "interpreted"
    ]
    wrong = 0
    print(
        "| VM | Mode | Stopped by | Stops | Distinct pcs | Wrong | Complete |\n|---|---|---|---|---|---|---|"
    )
    for vm, mode in cases:
        for method, count, steps in (("chance", STOPS, 0), ("single steps", RUNS_OF_STEPS, STEPS)):
            tally = java_stops.campaign(vm, mode, count, steps)
            cells = (
                vm,
                mode,
                method,
                tally.total,
                tally.places,
                len(tally.wrong),
                f"{tally.complete_share:.2%}",
            )
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            for stop in tally.wrong:
                print(stop, file=sys.stderr)
            wrong += len(tally.wrong)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
