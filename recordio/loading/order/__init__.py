"""Which rows each step has."""
