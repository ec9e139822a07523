"""Private: batches from any format, in any order."""
