"""Runs `mixbt why` and `mixbt tasks` in any front end, and reads what test programs print to compare with."""

import json

from tests.support import cores, dotnet, processes
from tests.support.cli_frontend import JSON_START, MIXBT, Cli
from tests.support.frontend import DEBUG_ENVIRONMENT, check_for_failures
from tests.support.frontends import CLI
from tests.support.subjects import Attach, Launch


def text(command, subject, *options, frontend=CLI):
    """What `mixbt COMMAND` prints."""
    if not isinstance(frontend, Cli):
        return frontend.run(subject, " ".join(("mixbt", command, *options)))
    subject = cores.kernel_core(subject) if isinstance(subject, Launch) else subject
    target = subject.pid if isinstance(subject, Attach) else subject.path
    argv = [*MIXBT, command, target, "--debug-file-directory", "", *options]
    output = processes.run(argv, DEBUG_ENVIRONMENT).output
    check_for_failures(output)
    return output


def report(command, subject, frontend=CLI):
    """What `mixbt COMMAND --json` prints."""
    output = text(command, subject, "--json", frontend=frontend)
    return json.JSONDecoder().raw_decode(output, JSON_START.search(output).start())[0]


def rows(output, kind):
    """The fields of each line that a program has printed as `KIND<tab>FIELD<tab>...`."""
    return [line.split("\t")[1:] for line in output.splitlines() if line.startswith(f"{kind}\t")]


def place(frame):
    """A JSON frame's function, without generic arguments, and its file and line."""
    return dotnet.without_generics(frame["function"] or ""), frame["file"], frame["line"]


def printed_causes(output):
    """The type and places of each exception that a program has printed, as `cause` and `at` lines."""
    causes = []
    for kind, *fields in (line.split("\t") for line in output.splitlines()):
        if kind == "cause":
            causes.append((fields[0], []))
        elif kind == "at":
            causes[-1][1].append((fields[0], fields[1] or None, max(0, int(fields[2])) or None))
    return causes


def found_causes(finding):
    """The same of a finding."""
    return [(cause["type"], [place(frame) for frame in cause["frames"]]) for cause in finding["causes"]]
