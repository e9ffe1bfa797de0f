"""Java, for HotSpot and OpenJ9 alike."""
