"""Eclipse OpenJ9. Upstream paths are those of release 0.60.0, under `runtime/`."""
