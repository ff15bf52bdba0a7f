"""The pictures of a monitor's timeline."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tabscope.core.results import Record, title
from tabscope.report import words
from tabscope.report.figures import GREY, PALETTE


def _timeline(axes: Axes, windows: list[Record], label: str) -> None:
    for window in windows:
        if window["alarm"]:
            wash = "#f8d9d6" if window["kind"] == "performance" else "#fdeccb"
            axes.axvspan(window["index"] - 0.5, window["index"] + 0.5, color=wash, lw=0, zorder=0)
    axes.set(xlim=(-0.5, len(windows) - 0.5), xlabel="window", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.3 * (high - low))
    axes.legend(loc="upper left", ncols=int(axes.bbox.width // 160), columnspacing=1.2)


def error(axes: Axes, monitor: Record) -> None:
    """The estimate with its interval, and the error observed where labels have arrived."""
    windows, reference = monitor["windows"], monitor["reference"]
    value, low, high = (
        np.array([w["estimate"][end] for w in windows]) for end in ("value", "low", "high")
    )
    axes.vlines(range(len(windows)), low, high, color="#a9d0e8", lw=min(7, 250 / len(windows)))
    axes.plot(value, "o-", markersize=3.5, label="estimate, with 90% interval")
    if seen := [(w["index"], w["observed"]["value"]) for w in windows if w["observed"]]:
        axes.plot(*zip(*seen, strict=True), "x", color="black", markersize=5, label="observed")
    axes.axhline(reference["error"], color=GREY, linestyle="--", lw=1, label="reference")
    axes.set_ylim(bottom=0)
    if reference["metric"] == "error_rate":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _timeline(axes, windows, title(reference["metric"]))


def drift(axes: Axes, monitor: Record) -> None:
    """The three columns that ever drifted most."""
    sizes = [{c["name"]: c["drift"] for c in window["drift"]} for window in monitor["windows"]]
    names = sorted({n for size in sizes for n in size})
    for name in sorted(names, key=lambda n: -max(size.get(n, 0) for size in sizes))[:3]:
        label = " " + words.printable(name)[:24]  # a label that starts with _ would be hidden
        axes.plot([size.get(name, np.nan) for size in sizes], "o-", markersize=3, label=label)
    axes.set_ylim(bottom=0)
    _timeline(axes, monitor["windows"], "distance from reference")


def topology(axes: Axes, monitor: Record) -> None:
    """Pieces and loops, relative to as many held-out reference rows."""
    windows = [window for window in monitor["windows"] if window["topology"]]
    indices = [window["index"] for window in windows]
    for name, label, colour in zip(
        ("h0_count", "h1_area"), ("pieces", "loops"), PALETTE, strict=False
    ):
        entries = [window["topology"]["descriptors"][name] for window in windows]
        ratios = [(entry["query"] + 1) / (entry["context"] + 1) for entry in entries]
        axes.plot(indices, ratios, "o-", color=colour, markersize=3, label=f"{label} ({name})")
    axes.axhline(1, color=GREY, linestyle="--", lw=1)
    _timeline(axes, monitor["windows"], "window / reference")
