"""Threads, their frames, and what the frames hold."""
