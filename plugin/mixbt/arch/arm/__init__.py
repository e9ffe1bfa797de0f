"""32-bit ARM, with its two instruction sets."""
