"""MindSpore's classes for reading."""
