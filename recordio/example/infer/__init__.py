"""What records hold, found without a schema."""
