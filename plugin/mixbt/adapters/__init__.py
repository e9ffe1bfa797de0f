"""The front ends: the only code that imports gdb or lldb."""
