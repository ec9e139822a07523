"""Speed beside the real peers, as ratios from one run. `make bench` runs every section."""
