"""The threads and processes that make batches."""
