# Everything in this extension is C-level: see _layout.pxd.
