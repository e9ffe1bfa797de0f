"""Code objects: their names, variables and lines."""
