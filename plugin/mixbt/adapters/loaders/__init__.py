"""The scripts that `mixbt init` names, which load an installed copy."""
