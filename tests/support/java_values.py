"""The variables that Values.java holds."""

import json

from tests.support import frontends, java

UNKNOWN = "<optimized out>"
PRIMITIVES = {
    "last": "true",
    "small": "-8",
    "letter": "'é'",
    "medium": "-300",
    "number": "123456",
    "big": "1099511627776",
    "single": "0.1",
    "real": "-2.5",
    "doubled": "2199023255552",
    "nothing": "null",
}
REFERENCES = {
    "this": "Values {id = 7}",
    "text": r'"tab\there"',
    "wide": '"π≈3"',
    "numbers": "int[3] {10, 20, 30}",
    "words": 'java.lang.String[2] {"one", "two"}',
    "point": 'Values$Point {name = "origin", x = 3, y = -4, next = null}',
    "colour": "GREEN",
    "chosen": '"two"',
}
SCENES = ("interpreted", "c1", "c2")


def variables(subject, function, scenes=SCENES):
    """By scene."""
    report = frontends.CLI.run(subject, "mixbt stacks --full --json")
    threads = {
        thread["tid"]: thread
        for thread in json.JSONDecoder().raw_decode(report, report.index("{"))[0]["threads"]
    }
    found = {}
    for scene in scenes:
        frame = next(
            each
            for each in threads[java.traces(subject.output)[scene].tid]["frames"]
            if each["function"] == function
        )
        found[scene] = {
            each["name"]: each["value"] or UNKNOWN for each in (*frame["arguments"], *frame["locals"])
        }
    return found
