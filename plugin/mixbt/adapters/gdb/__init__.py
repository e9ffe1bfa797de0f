"""The GDB front end."""
