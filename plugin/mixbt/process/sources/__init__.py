"""The targets that can be read with no debugger."""
