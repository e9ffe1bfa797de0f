"""The whole campaign of random stops in .NET: `python -m benchmarks.clr_stops`."""

import sys

from tests.support import dotnet, dotnet_stops

RANDOM_STOPS = 2000
STEPPED_RUNS, STEPS = 100, 100
LEAST_COMPLETE = 0.99


def main() -> int:
    print("| .NET | Code | Stops | Instructions | Wrong | Complete |\n|---|---|---|---|---|---|")
    is_met = True
    for version in dotnet.VERSIONS:
        for mode in dotnet_stops.MODES:
            for how, count, steps in (("random", RANDOM_STOPS, 0), ("stepped", STEPPED_RUNS, STEPS)):
                tally = dotnet_stops.campaign(version, mode, count, steps)
                cells = version, mode, f"{tally.total} {how}", tally.places, len(tally.wrong)
                print(f"| {' | '.join(map(str, cells))} | {tally.complete_share:.2%} |", flush=True)
                for stop in (*tally.wrong[:2], *tally.incomplete[:1]):
                    print(stop, file=sys.stderr)
                is_met &= not tally.wrong and tally.complete_share >= LEAST_COMPLETE
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
