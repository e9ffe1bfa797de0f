"""CPython's encodings."""
