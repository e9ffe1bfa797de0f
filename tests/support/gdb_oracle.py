"""Runs inside GDB, without the plugin: prints what GDB itself makes of native code, as JSON."""

import json

import gdb


def print_frames():
    """Every thread's frames as [tid, pc, sp, function, file, line], less those that stand for tail calls."""
    gdb.execute("set backtrace past-main on")
    frames = []
    for thread in sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.ptid):
        thread.switch()
        frame, group = gdb.newest_frame(), []
        while frame is not None and (frame.pc() or frame.older()):
            place = frame.find_sal()
            file = place.symtab.filename if place.symtab else None
            sp = int(frame.read_register("sp"))
            group.append([thread.ptid[1], frame.pc(), sp, frame.name(), file, place.line or None])
            if frame.type() != gdb.INLINE_FRAME:
                frames += group if frame.type() != gdb.TAILCALL_FRAME else []
                group = []
            frame = frame.older()
    print(json.dumps(frames))


def print_places(start, end):
    """[address, file, line] for each address that lies in a function."""
    places = []
    for address in range(start, end):
        place, block = gdb.find_pc_line(address), gdb.block_for_pc(address)
        if place.symtab and block is not None and not block.is_static:
            places.append([address, place.symtab.filename, place.line])
    print(json.dumps(places))


def print_symbols(addresses):
    answers = [gdb.execute(f"info symbol {address}", to_string=True) for address in addresses]
    print(json.dumps([None if answer.startswith("No symbol") else answer.split()[0] for answer in answers]))
