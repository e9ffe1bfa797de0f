"""Finds CPython in a process, and where its structures keep their fields."""
