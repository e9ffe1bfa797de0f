"""What belongs to a language, whichever runtime runs it."""
