"""`mixbt tasks` on a JVM."""

from tests.support import java, reports


def test_unmounted_virtual_threads_are_tasks():
    core = java.crash_core(25, "Virtual")

    groups = reports.report("tasks", core)["tasks"]

    listed = [[frame["function"] for frame in group["frames"]] for group in groups]
    traces = java.traces(core.output)
    assert sorted(listed) == sorted(
        [frame[0] for frame in traces[label].frames] for label in ("parked", "pooled")
    )
