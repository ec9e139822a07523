"""Protobuf classes generated from the top-level proto/ folder by `make proto`."""
