"""The whole campaign of random stops in .NET: `python -m benchmarks.clr_stops [frames|values|twins]`."""

import collections
import sys

from tests.support import dotnet, dotnet_ledger, dotnet_stops, dotnet_twins

RANDOM_STOPS = 2000
STEPPED_RUNS, STEPS = 100, 100
LEAST_COMPLETE = 0.99
VALUE_STOPS = 500
VALUE_RUNS = 20
FIRST_TWIN, TWINS = 1000, 80


def judge_frames() -> bool:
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
    return is_met


def judge_values() -> bool:
    is_met = True
    for how, count, steps in (("Random stops", VALUE_STOPS, 0), ("Single steps", VALUE_RUNS, STEPS)):
        total: collections.Counter[str] = collections.Counter(wrong=0)
        for version in dotnet.VERSIONS:
            for mode in ("optimised",) if steps else dotnet_ledger.MODES:
                counts, wrong = dotnet_ledger.campaign(version, mode, count, steps)
                total.update(counts, wrong=len(wrong))
                for line in wrong[:3]:
                    print(f".NET {version}, {mode}: {line}", file=sys.stderr, flush=True)
        is_met &= summed_up(how, total)
    return is_met


def judge_twins() -> bool:
    is_met = True
    cases = [(version, mode) for mode in dotnet_twins.MODES for version in dotnet.VERSIONS]
    for how, faults in (("Twins at calls", False), ("Twins at faults", True)):
        total: collections.Counter[str] = collections.Counter(wrong=0)
        for index, (version, mode) in enumerate(cases):
            first = FIRST_TWIN + TWINS * index
            counts, wrong = dotnet_twins.campaign(version, mode, range(first, first + TWINS), faults)
            total.update(counts, wrong=len(wrong))
            for line in wrong[:3]:
                print(f".NET {version}, {mode}: {line}", file=sys.stderr, flush=True)
        is_met &= summed_up(how, total)
    return is_met


def summed_up(how: str, total: collections.Counter[str]) -> bool:
    print(f"{how}: {', '.join(f'{key} {number:,}' for key, number in sorted(total.items()))}", flush=True)
    return not total["wrong"]


def main() -> int:
    parts = {"frames": judge_frames, "values": judge_values, "twins": judge_twins}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
