"""Objects, as values."""
