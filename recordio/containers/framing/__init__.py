"""What the formats share whose files are a run of frames, each with its length in front."""
