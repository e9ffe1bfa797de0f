"""Address to symbol, line, unwind rule or stack map."""
