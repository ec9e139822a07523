"""Coverage-guided fuzzing. See docs/developing.md."""
