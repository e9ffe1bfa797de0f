"""From an address to its method, line and unwind rule."""
