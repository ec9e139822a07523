# Everything in this extension is C-level: see _repeats.pxd.
