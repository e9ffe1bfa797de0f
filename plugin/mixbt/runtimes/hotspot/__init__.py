"""HotSpot: the server VM, Zero and Shark, read through the VMStructs tables."""
