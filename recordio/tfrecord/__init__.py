"""Private: the TFRecord format."""
