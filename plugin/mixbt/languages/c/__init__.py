"""What belongs to C and its library."""
