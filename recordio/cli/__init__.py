"""The `recordio` command. It has no Python interface."""
