"""Payloads in blocks, and the protobuf wire format."""
