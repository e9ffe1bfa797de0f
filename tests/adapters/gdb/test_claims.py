"""The frames that GDB is given, worked out with no GDB."""

from mixbt.adapters.gdb.claims import NOWHERE, Claimer
from mixbt.model.arch import X86_64
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.runtime import Hosts, Replaces
from tests.support.small_stacks import CALLER, CODE, DATA, JIT, OUTERMOST, STACK, session, to

SP, CALLERS_SP = STACK + 0x100, STACK + 0x200


class TwoMethods:
    """A runtime that finds two methods in the machine frame at one pc."""

    name = "managed"

    def __init__(self, pc, answer):
        self._pc, self._answer = pc, answer

    def cursor(self, _):
        return self

    def step(self, frame):
        methods = [
            ManagedFrame(Site(self.name, "jit", name), frame.pc, frame.sp) for name in ("inner", "outer")
        ]
        return self._answer(methods) if frame.pc == self._pc else None

    def next_anchor(self, _):
        return None


def claims(pc, answer, rules=None, *, stepping=False, debug_info=False):
    walk = session(rules or {}, runtimes=[TwoMethods(pc, answer)])
    claimer = Claimer(walk, 1, lambda _: True, lambda _: debug_info, stepping=stepping)
    made = claimer.claims_from(MachineFrame(pc, SP, {X86_64.sp: SP}, True))
    return [
        (each.managed and each.managed.site.function, each.frame_id, each.caller_pc, each.machine is not None)
        for each in made
    ]


def compiled(methods):
    return Replaces(methods, to(CALLER, CALLERS_SP))


def test_each_inlined_method_is_a_frame_and_only_the_last_leads_to_the_caller():
    assert claims(JIT, compiled) == [
        ("inner", (CALLERS_SP, CALLERS_SP, 0), JIT, True),
        ("outer", (CALLERS_SP, CALLERS_SP, 1), CALLER, False),
        (None, None, 0, True),
    ]


def test_while_stepping_there_is_one_frame_with_the_identity_of_the_first():
    assert claims(JIT, compiled, stepping=True) == [
        ("inner", (CALLERS_SP, CALLERS_SP, 0), CALLER, True),
        (None, None, 0, True),
    ]


def test_methods_that_a_c_function_runs_come_before_it_and_only_it_has_its_pc():
    assert claims(CODE, Hosts, {CODE: to(CALLER, CALLERS_SP)}) == [
        ("inner", (CALLERS_SP, CALLERS_SP, 0), NOWHERE, True),
        ("outer", (CALLERS_SP, CALLERS_SP, 1), CODE, False),
        (None, (CALLERS_SP, CALLERS_SP, 2), CALLER, False),
        (None, None, 0, True),
    ]


def test_an_interrupted_c_function_with_debug_info_comes_before_the_methods_that_it_runs():
    assert claims(CODE, Hosts, {CODE: to(CALLER, CALLERS_SP)}, debug_info=True) == [
        (None, (CALLERS_SP, CALLERS_SP, 0), NOWHERE, True),
        ("inner", (CALLERS_SP, CALLERS_SP, 1), NOWHERE, False),
        ("outer", (CALLERS_SP, CALLERS_SP, 2), CALLER, False),
        (None, None, 0, True),
    ]


def test_the_stack_is_ended_by_repeating_the_last_id():
    *_, last, end = claims(JIT, lambda methods: Replaces(methods, OUTERMOST))
    assert (last[0], end[:3]) == ("outer", (None, last[1], NOWHERE))


def test_a_stacks_last_c_frame_has_the_address_from_which_gdb_finds_its_variables():
    *_, host, _end = claims(CODE, Hosts, {CODE: to(0, CALLERS_SP)})
    assert host[:2] == (None, (CALLERS_SP, CALLERS_SP, 2))


def test_a_return_address_that_is_data_gives_a_note_and_no_frame():
    walk = session({CODE: to(DATA + 8, CALLERS_SP)})
    claimer = Claimer(walk, 1, lambda _: False, lambda _: False, stepping=False)
    made = list(claimer.claims_from(MachineFrame(CODE, SP, {X86_64.sp: SP}, True)))
    assert [each.native_pc for each in made if each.native_pc] == [CODE]
    assert [each.note for each in made if each.note] == [
        f"backtrace stopped: the return address {DATA + 8:#x} is not in any code"
    ]
