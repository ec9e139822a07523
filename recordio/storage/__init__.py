"""Private: paths, compression and files, with no knowledge of records."""
