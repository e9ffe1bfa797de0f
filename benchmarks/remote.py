"""What the first `bt` adds on the link to gdbserver: `python -m benchmarks.remote`."""

from tests.support import containers, frontends, remote
from tests.support.dotnet_checks import select_thread


def main() -> None:
    print(
        "| Runtime | Frames | Files from | GDB alone | With the plugin | A second `bt` |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for image in (containers.DOTNET, containers.JAVA):
        with containers.running(image) as container:
            tid = max(container.traces, key=lambda tid: len(container.traces[tid]))
            session = (frontends.GDB, container.subject.pid, select_thread(tid), "bt")
            for origin, files in (
                ("a sysroot", {"exe": container.exe, "sysroot": container.root}),
                ("`target:`", {}),
            ):
                alone = remote.traffic(*session, plugin=False, **files)
                first, second = remote.traffic(*session, **files), remote.traffic(*session, "bt", **files)
                frames = len(frontends.GDB.parse_stack(first.output).frames)
                costs = [f"{each.round_trips:,} trips, {each.size / 1e6:.2f} MB" for each in (alone, first)]
                again = f"{second.round_trips - first.round_trips:+} trips"
                print("|", " | ".join([image.name, str(frames), origin, *costs, again]), "|", flush=True)


if __name__ == "__main__":
    main()
