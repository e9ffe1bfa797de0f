"""The full campaign of random stops and single steps in HotSpot: `python -m benchmarks.hotspot_stops`."""

import sys
from collections.abc import Iterator

from tests.support import java, java_stops
from tests.support.random_stops import Tally

STOPS = 2000
RUNS_OF_STEPS, STEPS = 10, 500
STEPS_UNDER_QEMU = 1500


def _campaigns() -> Iterator[tuple[str, Tally]]:
    for vm in java.VMS:
        for mode in ("interpreted",) if vm == java.ZERO else java_stops.MODES:
            yield f"{vm}, {mode}, at random", java_stops.campaign(vm, mode, STOPS)
            yield f"{vm}, {mode}, single steps", java_stops.campaign(vm, mode, RUNS_OF_STEPS, STEPS)
    for vm in (21, 25):
        yield (
            f"{vm}, a virtual thread that only yields",
            java_stops.campaign_on_a_carrier(vm, "tiered", STOPS),
        )
    for mode in java_stops.MODES:
        yield f"AArch64, {mode}, single steps", java_stops.campaign_on_arm64(mode, STEPS_UNDER_QEMU)


def main() -> int:
    wrong = 0
    print("| Case | Stops | Distinct pcs | Wrong | Complete |\n|---|---|---|---|---|")
    for title, tally in _campaigns():
        print(
            f"| {title} | {tally.total} | {tally.places} | {len(tally.wrong)} | {tally.complete_share:.2%} |",
            flush=True,
        )
        for stop in tally.wrong:
            print(stop, file=sys.stderr)
        wrong += len(tally.wrong)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
