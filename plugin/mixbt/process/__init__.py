"""What is debugged: memory, mappings, modules and threads."""
