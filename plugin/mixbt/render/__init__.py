"""Frames, values and notes as text, spelled the same in every front end."""
