"""What HotSpot's threads wait for and hold."""
