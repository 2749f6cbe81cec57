"""The chart of docs/performance.md."""

from pathlib import Path
from typing import Sequence

import matplotlib
from matplotlib.figure import Figure

from .results import DIRECT, NAMES, PGBOUNCER, PGFAN, Row

_BARS = ((PGFAN, "#2563a8", -0.2), (PGBOUNCER, "#a9b1ba", 0.2))


def draw(all_rows: Sequence[Row], file: Path) -> None:
    rows = [row for row in all_rows if row.charted and {DIRECT, PGFAN} <= set(row.samples)]
    if not rows:
        raise ValueError("these results hold nothing to chart")
    rows.sort(key=lambda row: -row.speed(PGFAN))
    # Text stays text, and the same results give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pgfan", "font.size": 9})
    figure = Figure(figsize=(9, 0.9 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for target, colour, offset in _BARS:
        speeds = {place + offset: row.speed(target) for place, row in enumerate(rows)
                  if target in row.samples}
        bars = axes.barh(list(speeds), list(speeds.values()), 0.38, color=colour,
                         label=NAMES[target])
        axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=8, zorder=3,
                       bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.3})
    axes.axvline(1, color="#444444", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(rows)), [row.title for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("Speed, as a multiple of a direct connection's (dashed)")
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(file, metadata={"Date": None, "Creator": None})
