"""What formats share: the stored index, and which files make up a set of shards."""
