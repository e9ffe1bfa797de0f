"""What the GDB and LLDB adapters share."""
