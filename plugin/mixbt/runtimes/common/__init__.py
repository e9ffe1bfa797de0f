"""The toolkit: what any runtime may need, and none should write for itself."""
