"""ELF files, their symbols and their dynamic sections."""
