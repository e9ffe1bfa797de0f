"""The formats of Eclipse OpenJ9. Upstream paths are those of release 0.60.0."""
