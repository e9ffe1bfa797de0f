"""The walk that interleaves the runtimes with native code."""
