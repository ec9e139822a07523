"""Coverage-guided fuzzing. See docs/fuzzing.md."""
