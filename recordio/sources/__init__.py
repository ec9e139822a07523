"""What the rows are: the table of formats, immutable sources of records, and `Dataset`."""
