"""Types, objects and their values."""
