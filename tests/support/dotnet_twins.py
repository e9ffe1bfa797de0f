"""Writes random C# methods, stops them at their calls, and judges each variable by a twin that logged it.

They keep more values alive than there are registers, which hand-written tests seldom do. See Twins.cs.
"""

import collections
import random
from typing import NamedTuple

import mixbt
from tests.support import dotnet, processes, programs, scratch, tools
from tests.support.dotnet_ledger import OPTIMISED, Verdicts

MODES = {
    "optimised": OPTIMISED,
    "replaced on the stack": {
        "DOTNET_TC_OnStackReplacement_InitialCounter": "1",
        "DOTNET_OSR_HitLimit": "1",
    },
}
PARAMETERS = "int a, int b, int c, string s, long w, short h, double d, Pair p"
LAST_USES = ("b", "(int)w", "s.Length", "h", "(int)d", "p.X")
DEEPEST = 2


class Stop(NamedTuple):
    statement: str
    """With {} in place of the call."""
    variables: list[str]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._names = 0

    def expression(self, ints, depth=0):
        choose = self.random.choice
        if depth == DEEPEST or self.random.random() < 0.35:
            return choose(ints)
        one, other = (self.expression(ints, depth + 1) for _ in range(2))
        sums = [f"({one} {operator} {other})" for operator in "+-*^"]
        leaves = (str(self.random.randint(1, 9)), choose(("h", "p.X", "p.Y", "(int)w")))
        return choose((*sums, *leaves, f"Same({one})", f"Inlined({one})", f"numbers[{one} & 7]"))

    def block(self, ints, is_async, depth=0):
        """The lines of a block. The names of loop counters begin with "i", and are not assigned to."""
        choose, ints, lines = self.random.choice, list(ints), []
        for _ in range(self.random.randint(2, 5) if depth else 8):
            self._names += 1
            kind, value = self.random.random(), self.expression(ints)
            target = choose([name for name in ints if name[0] not in "ic"])
            if kind < 0.15:
                lines.append(f"int v{self._names} = {value};")
                ints.append(f"v{self._names}")
            elif kind < 0.33:
                lines.append(f"{target} {choose(('=', '=', '+='))} {value};")
            elif kind < 0.44:
                rare = "await done;" if is_async else f"{choose(('Bump', 'Escape'))}(ref {target});"
                others = (f"w = {value};", f"w += {value};", f"h = (short)Same({value});", f"d = {value};")
                lines.append(choose((f"s = names[{value} & 3];", f"p.X = {value};", *others, rare, rare)))
            elif kind < 0.7 or depth == DEEPEST:
                forms = ("{};", target + " += {};", "sink += Inlined({});", "sink = {} + " + value + ";")
                lines.append(Stop(choose(forms), [*ints, *"swhdp"]))
            else:
                lines += self._compound(ints, value, is_async, depth + 1)
        return [*lines, f"sink += {' + '.join(self.random.sample(ints, self.random.randint(1, 3)))};"]

    def _compound(self, ints, value, is_async, depth):
        kind, counter = self.random.random(), f"i{self._names}"
        if kind < 0.4:
            count = self.random.choice(("2", "(c & 1) + 1", "two.Length"))
            head = f"for (int {counter} = 0; {counter} < {count}; {counter}++) {{"
            return [head, *self.block([*ints, counter], is_async, depth), "}"]
        one, other = (self.block(ints, is_async, depth) for _ in range(2))
        if kind < 0.88:
            return [f"if (({value} & 1) == 0) {{", *one, "} else {", *other, "}"]
        if kind < 0.94:
            return ["try {", *one, f"MayThrow({value});", "} catch (ArgumentException) {", *other, "}"]
        return ["try {", *one, "} finally {", *other, "}"]


def source(seeds, faults=False):
    """A program with a pair of methods for each seed. With `faults`, each stop is a use of a pointer."""
    lines, calls = ["using System; using System.Threading.Tasks;", "static partial class Twins {"], []
    for number in seeds:
        writer, is_async = Writer(number), number % 8 == 7 and not faults
        used = writer.random.sample(LAST_USES, writer.random.randint(1, 4))
        body = [*writer.block("abc", is_async), f"return {' + '.join(used)}; }}"]
        head = f"static {'async Task<int>' if is_async else 'unsafe int'} %s{number}({PARAMETERS}) {{"
        lines.append("[System.Runtime.CompilerServices.MethodImpl(8)] " + head % "Stopping")
        first = len(lines) + 1
        lines += (_stopping(each, line, faults) for line, each in enumerate(body, first))
        lines += (head % "Logging", *(_logging(each, line) for line, each in enumerate(body, first)))
        ints = ", ".join(str(writer.random.randint(5, 99)) for _ in range(3))
        calls.append(f'{number}({ints}, "in", 77, -5, 8, new Pair {{ X = 11, Y = 12 }})')
    pairs = (f"Add(() => Logging{call}, () => Stopping{call});" for call in calls)
    return "\n".join(
        [*lines, f"static bool faults = {str(faults).lower()};", "static void AddAll() {", *pairs, "} }"]
    )


def _stopping(line, number, faults):
    if not isinstance(line, Stop):
        return line
    read = f"pointers[{number}][0]"
    if faults and line.statement == "{};":
        return f"{read} = 1;"
    return line.statement.format(read if faults else "Stop()")


def _logging(line, number):
    if not isinstance(line, Stop):
        return line
    values = "".join(f' + " {name}=" + {name}' for name in line.variables)
    return line.statement.format(f'Log("line={number}"{values})')


def campaign(version, mode, seeds, faults=False):
    """Lines are judged only at faults. At a call, the line is that of the runtime's own traces."""
    text = source(seeds, faults)
    folder = scratch.once("twins", lambda new: (new / "Written.cs").write_text(text), key=text)
    library = programs.compile_library("clr/native.c")
    app = dotnet.application(folder / "Written.cs", library, others=[dotnet.SOURCES / "Twins.cs"])
    log, verdicts = scratch.new_folder("twins") / "log", Verdicts(collections.Counter(), [])
    with processes.running([tools.dotnet(version), app, log], dotnet.ENVIRONMENT | MODES[mode]) as process:
        live = mixbt.attach(process.pid)
        for number, logged in enumerate(log.read_text().splitlines()):
            process.wait_for_line(f"stop {number}.")
            with live:
                frames = live.thread(process.pid).frames()
                frame = next(each for each in frames if "Stopping" in (each.function or ""))
                _judge(frame, dict(pair.split("=") for pair in logged.split()), faults, verdicts)
            process.popen.stdin.write(b"\n")
            process.popen.stdin.flush()
    return verdicts


def _judge(frame, logged, is_fault, verdicts):
    verdicts.counts["stops"] += 1
    verdicts.counts["lines withheld"] += frame.line is None
    where = f"{frame.function}:{logged['line']}"
    if frame.line not in (None, int(logged["line"])):
        verdicts.counts["lines of another statement"] += 1
        if is_fault:
            verdicts.wrong.append(f"{where} is shown at line {frame.line}")
    for name, value in {**dict(frame.arguments()), **dict(frame.locals())}.items():
        if isinstance(value, mixbt.Unknown):
            verdicts.counts["withheld"] += 1
        elif name == "this":
            continue
        elif name not in logged:
            verdicts.counts["out of scope"] += 1
        elif _text(value) == logged[name]:
            verdicts.counts["right"] += 1
        else:
            verdicts.wrong.append(f"{where} {name} = {_text(value)}, not {logged[name]}")


def _text(value):
    if isinstance(value, mixbt.Object):
        return f"{value['X']},{value['Y']}"
    return str(value).removesuffix(".0")
