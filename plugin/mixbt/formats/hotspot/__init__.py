"""The encodings that HotSpot keeps in memory."""
