"""DWARF debug information and call frame information."""
