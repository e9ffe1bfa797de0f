"""Threads, their frames, and the places of those among the native ones."""
