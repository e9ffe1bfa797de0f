"""Chooses the instruction decoder for a processor."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Protocol

from mixbt.arch.instructions import Instruction
from mixbt.model.arch import AARCH64, ARM, X86_64, Arch

_MODULES = {X86_64.name: "x86_64.instructions", AARCH64.name: "aarch64.instructions", ARM.name: "arm.a32"}


class Decoder(Protocol):
    """A module for one instruction set."""

    MAX_SIZE: int
    CALL_SIZES: tuple[int, ...]
    """The commonest first."""

    def decode(self, data: bytes) -> Instruction: ...


@cache
def decoder_for(arch: Arch, *, thumb: bool = False) -> Decoder:
    return import_module(f"mixbt.arch.{'arm.thumb' if thumb else _MODULES[arch.name]}")
