"""Runs inside GDB, with the plugin: steps through a function, and lists the walks that miss the true callers.

The truth is the record of the calls that were made: a call puts its return address in the link register.
"""

import json

import gdb


def _register(name):
    return int(gdb.newest_frame().read_register(name)) & 0xFFFFFFFF


def print_wrong_walks():
    """Starts at a function's first instruction. Prints the count of stops and the wrong walks."""
    callers, stops, wrong = [(_register("lr") & ~1, _register("sp"))], 0, []
    while callers:
        pc = _register("pc")
        report = gdb.execute("mixbt stacks --json", to_string=True)
        frames = json.JSONDecoder().raw_decode(report, report.index("{"))[0]["threads"][0]["frames"]
        walked = list(dict.fromkeys((int(frame["pc"], 16), int(frame["sp"], 16)) for frame in frames))
        stops += 1
        if walked[1 : 1 + len(callers)] != callers:
            wrong.append(gdb.execute("x/i $pc", to_string=True))
        following = pc + gdb.newest_frame().architecture().disassemble(pc)[0]["length"]
        gdb.execute("stepi", to_string=True)
        if (_register("pc"), _register("sp")) == callers[0]:
            del callers[0]
        elif _register("pc") != following == _register("lr") & ~1:
            callers.insert(0, (following, _register("sp")))
    print(json.dumps([stops, wrong]))
