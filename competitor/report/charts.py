"""The report's charts. A group of seeds is a line for its mean, in a band from least to most."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from competitor.errors import CompetitorError
from competitor.figures import RETURN
from competitor.report.history import Group
from competitor.runs.clock import SIMULATORS, TRAINER, shares
from competitor.runs.tables import EPISODES, VALIDATIONS

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter, PercentFormatter
except ImportError:
    raise CompetitorError("A report needs a package: pip install matplotlib") from None

POINTS = 300  # along a curve, at most
_STYLE: dict = {
    "text.parse_math": False,  # names are the user's
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "font.size": 9.5,
}

MOST_FIGURES = 24

Chart = Callable[[Figure, Any], None]


def draw(chart: Chart, subject: Any, form: str) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # of a name, which the font lacks
        figure = Figure(figsize=(10, 3.4), dpi=110, layout="constrained")
        chart(figure, subject)
        figure.savefig(file := io.BytesIO(), format=form, metadata={"Date": None, "Creator": None})
    return file.getvalue()


def returns(figure: Figure, groups: list[Group]) -> None:
    figure.set_figheight(6.4)
    by = ", ".join({one.run.config.run.score_by for group in groups for one in group.histories})
    kinds = (
        (VALIDATIONS, "actor", f"Validation {by if by == RETURN else 'score: ' + clipped(by)}"),
        (EPISODES, "real_return", "Training return, with noise"),
    )
    for row, (table, column, title) in zip(figure.subplots(2, 2, sharey="row"), kinds, strict=True):
        for axes, x in zip(row, ("steps", "seconds"), strict=True):
            _plot(axes, groups, table, x, {column: ""}, title)
    _legend(figure, groups)


def validations(figure: Figure, groups: list[Group]) -> None:
    left, right = figure.subplots(1, 2)
    lines = {"ensemble": "ensemble", "actor": "single actor"}
    _plot(left, groups, VALIDATIONS, "steps", lines, "The ensemble against the single actor")
    lines = {"discounted_return": "discounted return", "q": "the critic's Q"}
    _plot(right, groups, VALIDATIONS, "steps", lines, "Q against the real return")
    _legend(figure, groups)


def episodes(figure: Figure, groups: list[Group]) -> None:
    histories = [history for group in groups for history in group.histories]
    solved = any(history.curve(VALIDATIONS, "steps", "solved").size for history in histories)
    [row] = figure.subplots(1, 1 + solved, squeeze=False)
    _plot(row[0], groups, EPISODES, "steps", {"length": ""}, "Episode length, in frames")
    if solved:
        _plot(row[1], groups, VALIDATIONS, "steps", {"solved": ""}, "Share of validation solved")
    _legend(figure, groups)


def tasks(figure: Figure, groups: list[Group]) -> None:
    known = sorted({task for group in groups for one in group.histories for task in one.tasks})
    for axes, task in zip(panels(figure, len(known), sharey=True), known, strict=True):
        title = f"Training return, task {task}"
        _plot(axes, groups, EPISODES, "steps", {"real_return": ""}, title, task)
    _legend(figure, groups)


def figure_names(groups: list[Group]) -> list[str]:
    """What runs are scored by, then the terms, then the rest; and of those, what has varied."""
    histories = [history for group in groups for history in group.histories]
    scored = [history.run.config.run.score_by.removeprefix("-") for history in histories]
    names = sorted(
        {name for history in histories for name in history.figures},
        key=lambda name: (name not in scored, not name.startswith("shape."), name[5:], name),
    )
    curves = {n: np.hstack([h.curve(VALIDATIONS, "steps", n)[1] for h in histories]) for n in names}
    return sorted(names, key=lambda name: len(set(curves[name])) < 2)


def figures(figure: Figure, groups: list[Group]) -> None:
    names = figure_names(groups)[:MOST_FIGURES]
    for axes, name in zip(panels(figure, len(names)), names, strict=True):
        _plot(axes, groups, VALIDATIONS, "steps", {name: ""}, clipped(name, 26))
    _legend(figure, groups)


def panels(figure: Figure, count: int, **options: Any) -> list[Axes]:
    across = min(count, 4)
    down = -(-count // across)
    figure.set_figheight(0.6 + 2.4 * down)
    grid = figure.subplots(down, across, squeeze=False, **options).ravel()
    for axes in grid[count:]:
        axes.set_visible(False)
    return list(grid[:count])


def time_spent(figure: Figure, groups: list[Group]) -> None:
    histories = [history for group in groups for history in group.histories]
    figure.set_figheight(1.3 + 0.35 * len(histories))
    parts = {"The trainer": TRAINER, "The simulators": SIMULATORS}
    colours = ("#2b6cb0", "#63b3ed", "#dd8a2b", "#805ad5")
    for axes, (title, names) in zip(figure.subplots(1, 2, sharey=True), parts.items(), strict=True):
        each = [shares(history.status.get("time", {}), names) for history in histories]
        left = np.zeros(len(each))
        for name, colour in zip(names, (*colours[: len(names) - 1], "#cbd5e0"), strict=True):
            widths = np.array([share[name] for share in each])
            axes.barh(range(len(each)), widths, 0.7, left, label=name, color=colour)
            left += widths
        axes.set(title=title, xlim=(0, 1), ylim=(len(each) - 0.5, -0.5))
        axes.set_yticks(range(len(each)), [clipped(history.name) for history in histories])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        style: dict = {
            "handlelength": 1,
            "columnspacing": 0.8,
            "handletextpad": 0.4,
            "fontsize": 8.5,
        }
        below = axes.transAxes + matplotlib.transforms.ScaledTranslation(
            0, -0.25, figure.dpi_scale_trans
        )
        axes.legend(
            ncols=5, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, **style
        )


def _plot(
    axes: Axes,
    groups: list[Group],
    table: str,
    x: str,
    columns: dict[str, str],
    title: str,
    task: int | None = None,
) -> None:
    """The first column is drawn solid, and a second dashed."""
    longest = max(history.status[x] for group in groups for history in group.histories)
    units = [(3600, "hours"), (60, "minutes")] if x == "seconds" else []
    unit, label = next(((size, name) for size, name in units if longest > 3 * size), (1, x))
    styles: dict = dict(zip(columns, ("-", "--"), strict=False))
    for colour, group in enumerate(groups):
        for column, style in styles.items():
            curves = [history.curve(table, x, column, task) for history in group.histories]
            if curves := [_smoothed(c) if table == EPISODES else c for c in curves if c.size]:
                grid, low, mean, high = band(curves)
                dot = "o" if len(grid) == 1 else None
                axes.plot(grid / unit, mean, linestyle=style, marker=dot, color=f"C{colour}")
                for places, values in curves:  # where some seeds go on beyond the others
                    if places[-1] > grid[-1]:
                        tail = np.append(grid[-1], places[places > grid[-1]])
                        thin: dict = {"linestyle": style, "color": f"C{colour}", "lw": 0.6}
                        axes.plot(tail / unit, np.interp(tail, places, values), **thin)
                axes.fill_between(grid / unit, low, high, color=f"C{colour}", alpha=0.15, lw=0)
    if not axes.lines:
        axes.text(0.5, 0.5, "not recorded", ha="center", color="grey", transform=axes.transAxes)
        axes.tick_params(labelbottom=False, labelleft=False)
    elif len(columns) > 1:
        keys = [Line2D([], [], color="black", linestyle=style) for style in styles.values()]
        axes.legend(keys, columns.values(), frameon=True, framealpha=0.9, edgecolor="none")
    axes.set(title=title, xlabel=label)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.25)
    if x == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def band(curves: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Places that all the curves reach, and at each their least, their mean and their most."""
    stop = min(x[-1] for x, _ in curves)
    start = min(max(x[0] for x, _ in curves), stop)
    grid = np.unique(np.concatenate([x for x, _ in curves]).clip(start, stop))
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, POINTS).astype(int))]
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    return grid, values.min(0), values.mean(0), values.max(0)


def _smoothed(curve: np.ndarray) -> np.ndarray:
    """The mean of the episodes in each fiftieth of the run."""
    bins = np.digitize(curve[0], np.linspace(curve[0, 0], curve[0, -1], 51)[:-1])
    counts = np.bincount(bins)
    return np.array([np.bincount(bins, row)[counts > 0] / counts[counts > 0] for row in curve])


def _legend(figure: Figure, groups: list[Group]) -> None:
    keys = [Line2D([], [], color=f"C{colour}", lw=3) for colour in range(len(groups))]
    labels = [clipped(group.label) for group in groups]
    figure.legend(keys, labels, loc="outside lower center", ncols=3)


def clipped(name: str, most: int = 36) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]
