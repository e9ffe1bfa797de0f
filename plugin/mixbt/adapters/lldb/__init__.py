"""The LLDB front end."""
