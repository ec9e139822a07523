"""Bridges to other frameworks. Each module imports its framework, and this package none."""
