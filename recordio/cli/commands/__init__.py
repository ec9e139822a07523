"""One module for each command but convert, and what only they need."""
