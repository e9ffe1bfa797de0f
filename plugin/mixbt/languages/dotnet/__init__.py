"""What belongs to .NET and its class library, whichever runtime runs it."""
