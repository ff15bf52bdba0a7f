"""The pictures of a monitor's timeline. Windows stand one apart, and each has its ``name``."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from tabscope.core.results import Record, title
from tabscope.report import words
from tabscope.report.charts import GREY, PALETTE

Plot = Callable[[Axes, Record], None]

_COLUMNS = 12
_RED, _WASH = "#b3261e", "#f8d9d6"


def plots_for(monitor: Record) -> dict[str, tuple[Plot, float]]:
    """Those that have something to show, each with its height in inches."""
    windows = monitor["windows"]
    if not windows:
        return {}
    found: dict[str, tuple[Plot, float]] = {"error": (error, 2.9)}
    if any((window["adaptation"] or {}).get("after") is not None for window in windows):
        found["adaptation"] = (adaptation, 2.5)
    found["drift"] = (drift, 1.05 + 0.2 * len(_most_drifted(windows)))
    if any(window["topology"] for window in windows):
        found["topology"] = (topology, 2.3)
    return found


def _name_the_windows(axes: Axes, monitor: Record) -> None:
    names, inches = [w["name"] for w in monitor["windows"]], axes.bbox.width / axes.figure.dpi
    room = max(1, int(inches / (0.25 + 0.075 * max(map(len, names)))))
    every = -(-len(names) // room)
    ticks = np.arange(len(names))[every // 2 :: every]
    axes.set_xticks(ticks, [names[tick] for tick in ticks])
    counted = isinstance(monitor["window"], int)
    axes.figure.subplots_adjust(right=1 - 0.36 * axes.figure.dpi / axes.figure.bbox.width)
    axes.set(xlim=(-0.5, len(names) - 0.5), xlabel="window" if counted else "")


def _finish(axes: Axes, monitor: Record, label: str) -> None:
    _name_the_windows(axes, monitor)
    axes.set_ylabel(label)
    columns, entries = int(axes.bbox.width // 130), len(axes.get_legend_handles_labels()[1])
    axes.figure.subplots_adjust(
        top=1 - (0.08 + 0.19 * -(-entries // columns)) * axes.figure.dpi / axes.figure.bbox.height
    )
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderpad=0,
        borderaxespad=0.3,
        columnspacing=1.2,
    )


def _error_scale(axes: Axes, monitor: Record) -> None:
    reference = monitor["reference"]
    axes.axhline(reference["error"], color=GREY, linestyle="--", lw=1, label="reference")
    axes.axhline(reference["limit"], color=_RED, linestyle=":", lw=1, label="limit")
    axes.set_ylim(bottom=0)
    if reference["metric"] == "error_rate":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=None))
    _finish(axes, monitor, title(reference["metric"]))


def _ends(entries: list[Record | None], *keys: str) -> np.ndarray:
    return np.array([[entry and entry[key] for entry in entries] for key in keys], float)


def error(axes: Axes, monitor: Record) -> None:
    """Each window's estimate before its labels and after them, with the alarms."""
    windows = monitor["windows"]
    places, thick = np.arange(len(windows)), min(9, 0.4 * axes.bbox.width / len(windows))
    for place in places[[window["kind"] == "performance" for window in windows]]:
        axes.axvspan(place - 0.5, place + 0.5, color=_WASH, lw=0, zorder=0)
    value, low, high = _ends([window["estimate"] for window in windows], "value", "low", "high")
    axes.vlines(places, low, high, color="#a9d0e8", lw=thick)
    axes.plot(value, "o", markersize=min(4, 1 + thick), label="before labels")
    value, low, high = _ends([window["with_labels"] for window in windows], "value", "low", "high")
    observed = _ends([window["observed"] for window in windows], "value")[0]
    if not np.isnan(value := np.where(np.isnan(value), observed, value)).all():
        axes.vlines(places, low, high, color="black", lw=1)
        axes.plot(value, "D", color="black", markersize=min(3.5, 1 + thick), label="after labels")
    if (inputs := places[[window["kind"] == "input" for window in windows]]).size:
        along = axes.get_xaxis_transform()
        axes.plot(
            inputs, 0 * inputs + 0.025, "^", color=GREY, ms=3, transform=along, label="input alarm"
        )
    _error_scale(axes, monitor)


def adaptation(axes: Axes, monitor: Record) -> None:
    """The error on each window's labelled rows, without and with adapting."""
    entries = [window["adaptation"] for window in monitor["windows"]]
    before, after = _ends(entries, "before", "after")
    last = next(entry for entry in entries[::-1] if entry)
    label = (
        "adapted"
        if last["model"] == monitor["provenance"]["model"]
        else f"{last['model']}, adapted"
    )
    axes.plot(before, "o-", color=PALETTE[1], markersize=3, label="not adapted")
    axes.plot(after, "o-", color=PALETTE[2], markersize=3, label=label)
    _error_scale(axes, monitor)


def _most_drifted(windows: list[Record]) -> list[str]:
    """Those that were found changed come before those that only moved by chance."""
    most: dict[str, tuple[bool, float]] = {}
    for column in (column for window in windows for column in window["drift"]):
        own = column["changed"], column["drift"]
        most[column["name"]] = max(own, most.get(column["name"], own))
    return sorted(most, key=most.__getitem__, reverse=True)[:_COLUMNS]


def drift(axes: Axes, monitor: Record) -> None:
    """Columns by windows: the darker, the further from the reference."""
    windows = monitor["windows"]
    names, inches = _most_drifted(windows), np.array(axes.figure.bbox.size) / axes.figure.dpi
    sizes, faults = np.zeros((2, len(names), len(windows)))
    for place, window in enumerate(windows):
        for column in (column for column in window["drift"] if column["name"] in names):
            cell = names.index(column["name"]), place
            sizes[cell], faults[cell] = column["drift"], bool(column["fault"])
    edges = np.arange(len(windows) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    mesh = axes.pcolormesh(*edges, sizes, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.3)
    axes.plot(*np.nonzero(faults)[::-1], "x", color="#ff7a45", markersize=4, markeredgewidth=1.2)
    room = 26 if inches[0] > 5 else 15
    labels = [words.printable(name) for name in names]
    labels = [label if len(label) <= room else label[: room - 1] + "…" for label in labels]
    axes.set_yticks(range(len(names)), labels)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    left = max(0.72, 0.2 + 0.075 * max(map(len, labels)))
    axes.figure.subplots_adjust(left=left / inches[0], top=1 - 0.5 / inches[1])
    height = inches[1] - 1
    key = axes.inset_axes((0.6, 1 + 0.1 / height, 0.38, 0.09 / height))
    scale = axes.figure.colorbar(
        mesh,
        key,
        location="top",
        ticks=[0, 0.5, 1],
        values=np.linspace(0.05, 0.95, 10),
        boundaries=np.linspace(0, 1, 11),
    )
    scale.ax.tick_params(length=0)
    scale.ax.spines[:].set_visible(False)
    _name_the_windows(axes, monitor)


def topology(axes: Axes, monitor: Record) -> None:
    """Pieces and loops, relative to as many held-out reference rows."""
    described = [(window["topology"] or {}).get("descriptors", {}) for window in monitor["windows"]]
    for name, label in (("h0_count", "pieces"), ("h1_area", "loops")):
        query, context = _ends([own.get(name) for own in described], "query", "context")
        axes.plot((query + 1) / (context + 1), "o-", markersize=3, label=f"{label} ({name})")
    axes.axhline(1, color=GREY, linestyle="--", lw=1)
    _finish(axes, monitor, "window / reference")
