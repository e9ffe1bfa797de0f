"""Mixed native and managed backtraces, from memory alone."""
