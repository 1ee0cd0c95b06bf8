"""What a report says of a game: the rating over time, and who beats whom."""

import numpy as np

from competitor.figures import RATING
from competitor.report import charts, markup
from competitor.report.charts import EngFormatter, Figure, PercentFormatter
from competitor.report.history import History
from competitor.runs.tables import VALIDATIONS

MOST_SHOWN = 24  # snapshots, and opponents
MOST_RUNS = 6


def section(histories: list[History]) -> list[str]:
    parts = [
        markup.chart(_chart, history, "The rating against steps, and who beats whom")
        for history in [history for history in histories if history.games][:MOST_RUNS]
    ]
    words = (
        "Each square is a snapshot's share of the points against one opponent, a draw being half. "
        "Hatched ones were not played. "
        "A column that turns from blue to red is an opponent that the run has forgotten how to "
        "beat: it is going round in circles, whatever its rating says."
    )
    return parts and [*parts, markup.text(words)]


def _chart(figure: Figure, history: History) -> None:
    figure.set_figheight(5)
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    left.plot(*history.curve(VALIDATIONS, "steps", RATING), marker=".")
    left.set(title=f"Rating of {charts.clipped(history.name, 28)}", xlabel="steps", ylabel="Elo")
    left.xaxis.set_major_formatter(EngFormatter(sep=""))
    left.grid(alpha=0.25)
    steps = sorted({row["steps"] for row in history.games})
    steps = [steps[i] for i in np.unique(np.linspace(0, len(steps) - 1, MOST_SHOWN).astype(int))]
    rows = [row for row in history.games if row["steps"] in steps]
    met = [row["opponent"] for row in rows]
    often = sorted(dict.fromkeys(met), key=met.count, reverse=True)[:MOST_SHOWN]
    names = [name for name in dict.fromkeys(met) if name in often]
    shares = np.full((len(steps), len(names)), np.nan)
    for row in rows:
        if row["opponent"] in names and (games := row["wins"] + row["losses"] + row["draws"]):
            place = steps.index(row["steps"]), names.index(row["opponent"])
            shares[place] = (row["wins"] + row["draws"] / 2) / games
    image = right.imshow(shares, cmap="coolwarm_r", vmin=0, vmax=1, aspect="auto")
    right.patch.set(hatch="////", edgecolor="0.75")  # which shows through where there is no share
    right.set_title("Who beats whom")
    right.set_yticks(range(len(steps)), [f"step {step}" for step in steps], fontsize=8)
    labels = [charts.clipped(name, 18) for name in names]
    right.set_xticks(range(len(names)), labels, rotation=60, ha="right", fontsize=8)
    figure.colorbar(image, format=PercentFormatter(1), label="the row's share of the points")
