"""What belongs to Python and its standard library."""
