# Everything in this extension is C-level: see _results.pxd.
