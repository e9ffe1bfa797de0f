""".NET CoreCLR 8, 9 and 10, read without the DAC."""
