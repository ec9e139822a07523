# Everything in this extension is C-level: see _columns.pxd.
