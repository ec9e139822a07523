# Everything in this extension is C-level: see _survey_stats.pxd.
