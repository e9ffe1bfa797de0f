"""Running processes on this machine."""
