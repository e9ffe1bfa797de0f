"""Refuses the commands that would run away past a managed frame, or pop one."""

from __future__ import annotations

import gdb

from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Cleanup, Hooks
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.machine_view import MachineView
from mixbt.adapters.gdb.sealed_code import SealedCode
from mixbt.render.text import diagnostic


class RunGuards:
    def __init__(self, inferiors: Inferiors, symbols: FrameSymbols, view: MachineView, hooks: Hooks) -> None:
        self._inferiors = inferiors
        self._symbols = symbols
        self._view = view
        self._sealed_code = SealedCode()
        for command in ("finish", "until", "advance"):
            hooks.around(command, self._run_to_the_caller)
        for command in ("step", "next", "jump"):
            hooks.around(command, self._without_symbols)
        hooks.around("return", self._pop)
        # A watchpoint on a local variable ends at a breakpoint in the caller.
        for command in ("watch", "rwatch", "awatch"):
            hooks.around(command, self._with_true_caller)

    def _with_true_caller(self) -> Cleanup | None:
        return self._view.enter() if self._view.is_needed() else None

    def _without_symbols(self) -> Cleanup:
        """Withdraws the generated symbols for the time of a command.

        These commands act on the frames' pcs and functions, which must be the true ones.
        """
        self._symbols.withdraw()
        return self._tidy

    def _tidy(self, succeeded: bool) -> None:
        thread = gdb.selected_thread()
        if thread is not None and thread.is_stopped():
            self._sealed_code.withdraw()
            if not succeeded:
                self._inferiors.catch_up()
                self._symbols.provide()

    def _pop(self) -> Cleanup:
        frame: gdb.Frame | None = gdb.selected_frame()
        while frame is not None:
            claim = self._inferiors.claim_of(frame)
            if claim and claim.managed:
                raise gdb.GdbError(
                    diagnostic("a managed frame cannot be popped: its runtime would not know of it.")
                )
            frame = frame.newer()
        self._caller_address()
        return self._without_symbols()

    def _run_to_the_caller(self) -> Cleanup:
        leave_view = self._with_true_caller()

        def cleanup(succeeded: bool) -> None:
            if leave_view is not None:
                leave_view(succeeded)
            self._tidy(succeeded)

        try:
            address = self._caller_address()
        except gdb.GdbError:
            cleanup(False)
            raise
        self._symbols.withdraw()
        if address is not None:
            self._sealed_code.allow_breakpoint(self._inferiors.selected().session.target, address)
        return cleanup

    def _caller_address(self) -> int | None:
        """Where GDB will wait. Were the program never to get there, it would run away."""
        caller = gdb.selected_frame().older()
        claim = caller and self._inferiors.claim_of(caller)
        if caller is None or claim is None:
            return None
        if claim.machine is not None:
            return claim.machine.pc
        raise gdb.GdbError(
            diagnostic(
                f"frame #{caller.level()} has no return address of its own (it is inlined, interpreted or "
                "past a gap), so the program would run away. "
                "Go up to a frame whose caller is a plain C frame."
            )
        )
