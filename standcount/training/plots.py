"""A model's precision-recall curves, confusion matrix and count scatter, as PNG files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from standcount.training.evaluation import Predictions
from standcount.training.metrics import compute_precision_recall


def write_plots(predictions: Predictions, metrics: dict[str, Any], out: Path) -> list[str]:
    """Write the plots of `predictions` and their `metrics` to `out`; return the file names."""
    plotters = {
        "pr-curve.png": lambda axes: _plot_curves(axes, predictions, metrics),
        "confusion-matrix.png": lambda axes: _plot_confusion(axes, metrics["confusion"]),
        "count-scatter.png": lambda axes: _plot_counts(axes, metrics),
    }
    with matplotlib.rc_context({"text.parse_math": False}):  # class names are users' text
        for name, plot in plotters.items():
            figure = Figure((6, 5), layout="constrained")
            plot(figure.subplots())
            figure.savefig(out / name, dpi=130)
    return list(plotters)


def _plot_curves(axes: Axes, predictions: Predictions, metrics: dict[str, Any]) -> None:
    matches, lines, labels = predictions.match_labels(), [], []
    for index, (name, row) in enumerate(metrics["by_class"].items()):
        if row["labelled"]:
            precision, recall = compute_precision_recall(matches, index)
            lines += axes.plot(recall, precision)
            labels.append(name if row["ap50"] is None else f"{name}: AP50 {row['ap50']:.3f}")
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    axes.set_title("Precision and recall at an IoU of 0.5")
    axes.grid(alpha=0.3)
    if lines:
        axes.legend(lines, labels, loc="lower left")


def _plot_confusion(axes: Axes, confusion: dict[str, Any]) -> None:
    counts, names = np.array(confusion["counts"]), confusion["classes"]
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in list(np.ndenumerate(counts))[:-1]:  # skip background/background
        colour = "white" if fractions[row, column] > 0.6 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Counted as", ylabel="Labelled as", title="Plants matched by centre")


def _plot_counts(axes: Axes, metrics: dict[str, Any]) -> None:
    labelled, counted = metrics["counts"]["labelled"], metrics["counts"]["predicted"]
    limit = 1.05 * max(*labelled, *counted, 1)
    axes.plot([0, limit], [0, limit], color="grey", linestyle="--", linewidth=1)
    axes.scatter(labelled, counted, s=18, alpha=0.8, clip_on=False)
    title = f"Plants per image: mean error {metrics['count_mae']:.1f}"
    if metrics["r2"] is not None:
        title += f", R² {metrics['r2']:.3f}"
    axes.set(xlim=(0, limit), ylim=(0, limit), xlabel="Labelled", ylabel="Counted", title=title)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    axes.set_aspect("equal")
    axes.grid(alpha=0.3)
