"""The public API: processes, threads, frames and values. The commands are written on it too."""
