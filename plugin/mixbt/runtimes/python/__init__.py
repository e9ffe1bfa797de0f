"""CPython 3.10 to 3.14."""
