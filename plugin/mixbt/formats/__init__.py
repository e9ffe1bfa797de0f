"""Bytes to records. Nothing here knows of a process."""
