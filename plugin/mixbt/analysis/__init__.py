"""Finds out why a program crashed or hangs."""
