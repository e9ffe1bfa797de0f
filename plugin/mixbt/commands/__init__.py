"""Each command once, for every front end."""
