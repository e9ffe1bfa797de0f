"""Real JPype and pythonnet programs: three languages on one stack, with callbacks both ways."""

import pytest

from tests.support import programs, python

OURS = ("parking.c", "with_java.py", "Shop.java", "with_dotnet.py", "Shop.cs")


@pytest.fixture(scope="module")
def jpype():
    with python.with_java() as process:
        yield process


@pytest.fixture(scope="module")
def pythonnet():
    with python.with_dotnet() as process:
        yield process


def at(runtime, function, file, text):
    return runtime, function, file, programs.line_of(text, python.SOURCES / file)


def ours(frontend, process):
    stack = frontend.stacks(process.subject).containing("checkout")
    assert stack.notes == []
    return [(frame.runtime, *frame.brief) for frame in stack.frames if frame.brief[1] in OURS]


@pytest.mark.parametrize("frontend", python.FRONTENDS)
def test_jpype(frontend, jpype):
    assert ours(frontend, jpype)[1:] == [
        at("native", "ready_and_park", "parking.c", "    park();"),
        at("python", "report", "with_java.py", "ready_and_park"),
        at("hotspot", "Shop.audit", "Shop.java", "report.run"),
        at("python", "price", "with_java.py", "Shop.audit"),
        at("hotspot", "Shop.total", "Shop.java", "applyAsInt"),
        at("python", "checkout", "with_java.py", "Shop.total"),
        at("python", "<module>", "with_java.py", '"Ada"'),
    ]


@pytest.mark.parametrize("frontend", python.FRONTENDS)
def test_pythonnet(frontend, pythonnet):
    assert ours(frontend, pythonnet)[1:] == [
        at("native", "ready_and_park", "parking.c", "    park();"),
        at("python", "report", "with_dotnet.py", "ready_and_park"),
        at("clr", "Store.Shop.Audit", "Shop.cs", "report();"),
        at("python", "price", "with_dotnet.py", "Shop.Audit"),
        at("clr", "Store.Shop.Total", "Shop.cs", "price(2)"),
        at("python", "checkout", "with_dotnet.py", "Shop.Total"),
        at("python", "<module>", "with_dotnet.py", '"Ada"'),
    ]
