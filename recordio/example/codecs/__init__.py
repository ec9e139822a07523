"""Arrays that are stored as one bytes value."""
