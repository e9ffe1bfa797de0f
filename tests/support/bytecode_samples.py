"""Java bytecode for tests and fuzzing."""

from mixbt.formats.java.bytecode import Handler

# Given Object a and long n: Object b = a; try { g(n); b = null; g(n); } catch (Throwable t) { use(b); }
GUARDED = bytes.fromhex("2a 4e 1f b80001 01 4e 1f b80001 b1 57 2d b80002 b1")
HANDLERS = [Handler(2, 12, 13)]


def descriptor_in(code):
    return lambda _opcode, at: "(J)V" if code[at + 1 : at + 3] == b"\0\1" else "(Ljava/lang/Object;)V"
