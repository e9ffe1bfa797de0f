"""Unmounted virtual threads: finding them in the heap, and reading their stacks."""
