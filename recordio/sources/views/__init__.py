"""Data sets that are made of the rows of others."""
