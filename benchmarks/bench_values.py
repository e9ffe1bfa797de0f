"""One element of a list of ten million, against one of a list of ten, in Java and in .NET."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, at_most_times
from tests.support import views
from tests.support.cli_frontend import MIXBT


def comparisons() -> Iterator[Comparison]:
    programs = {"HotSpot": (views.running_java, 21, "shop"), ".NET": (views.running_dotnet, 10, "Shop")}
    for title, (running, version, package) in programs.items():
        with running(version) as program:
            many, few = (
                Command(label, [*MIXBT, "print", program.pid, f"{package}.Views.{name}[5]"], expect="55")
                for label, name in (("ten million", "many"), ("ten", "few"))
            )
            yield Comparison(f"{title}, element 5 of a list", many, [few], at_most_times(1.1), repeats=9)
