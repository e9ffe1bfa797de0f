"""The formats of .NET: images, metadata, symbols, and what its compilers record of native code."""
