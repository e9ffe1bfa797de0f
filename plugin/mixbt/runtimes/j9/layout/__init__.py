"""Where the runtime keeps its structures, in each release."""
