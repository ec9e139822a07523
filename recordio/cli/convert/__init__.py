"""`recordio convert`."""
