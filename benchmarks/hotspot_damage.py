"""The full campaign of damaged HotSpot cores: `python -m benchmarks.hotspot_damage`."""

import time

from tests.support import hotspot_damage, java

VALUES = ("interpreted", "c1", "c2")
VIRTUAL = ("parked", "ForkJoinPool-1-worker-2", "ForkJoinPool-1-worker-3")
# The VM, the program, the threads to read, the number of rounds, and whether the VM's tables are damaged too.
CASES = (
    (8, "Values", VALUES, 2500, False),
    (25, "Values", VALUES, 2500, False),
    (java.ZERO, "Values", VALUES, 2500, False),
    (21, "Virtual", VIRTUAL, 2000, False),
    (17, "Scenes", ("contended", "deoptimised"), 500, True),
)


def main() -> None:
    print("| VM | Program | Damaged cores | With fewer frames | Slowest |\n|---|---|---|---|---|")
    for vm, program, names, count, attach_again in CASES:
        rounds = hotspot_damage.rounds(
            java.crash_core(vm, program), names, count, 1, attach_again=attach_again
        )
        whole, _ = next(rounds)
        shorter, slowest, began = 0, 0.0, time.process_time()
        for frames, _ in rounds:
            shorter += frames < whole
            slowest, began = max(slowest, time.process_time() - began), time.process_time()
        print(f"| {vm} | {program} | {count} | {shorter} | {slowest:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
