"""What OpenJ9's threads wait for and hold."""
