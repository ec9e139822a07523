"""Private: payloads, specs and result arrays, with no knowledge of files."""
