"""MXNet's own classes and functions."""
