from mixbt.adapters.cli import script

script()
