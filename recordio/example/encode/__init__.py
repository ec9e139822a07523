"""From users' values to payloads."""
