"""Draws the ratios to TensorFlow for the docs."""

from __future__ import annotations

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.harness import times


def draw(path: Path, panels: dict[str, dict[str, float]]) -> None:
    names = list(next(iter(panels.values())))
    longest = max(ratio for ratios in panels.values() for ratio in ratios.values())
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True)
    for axis, (title, ratios) in zip(axes, panels.items(), strict=True):
        bars = axis.barh([names.index(name) for name in ratios], ratios.values(), color="#2b6cb0")
        axis.bar_label(bars, [times(ratio, 1) for ratio in ratios.values()], padding=3)
        axis.axvline(1, color="#c05621", linestyle="--", linewidth=1)
        axis.set(title=title, xlim=(0, 1.2 * longest), ylim=(len(names) - 0.4, -0.6))
        axis.set_yticks(range(len(names)), names)
        axis.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Times as fast as TensorFlow (the dashed line)", fontsize=10)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "recordio"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
