"""What a report says of recorded episodes: the worst ones, each on one time axis."""

import re
from typing import Any, NamedTuple

import numpy as np

from competitor import figures, storage
from competitor.errors import CompetitorError
from competitor.evaluation.strays import Ranges, Stray
from competitor.figures import short
from competitor.report import charts, markup
from competitor.rollout.bout import FELL, TIMED_OUT
from competitor.runs.recording import FILM_SECONDS, Recording, read_npz

MOST_LINES = 6  # in one panel
MOST_NAMED = 24  # actions
_TERM = re.compile(r"^shape\.|^info\..*(reward|rwd|cost|penalty|bonus|term)", re.IGNORECASE)


class Ending(NamedTuple):
    recording: Recording
    arrays: storage.Arrays
    strays: list[Stray]
    stills: storage.Arrays  # empty if it was not filmed


def sections(recording: Recording) -> markup.Sections:
    episodes, ranges = recording.episodes, Ranges(recording)
    means = figures.means([episode["figures"] for episode in episodes])
    falls = sum(episode["end"] == FELL for episode in episodes)
    found = {
        f"Recorded episodes: {recording.path}": [
            markup.text(
                f"{len(episodes)} episodes of {recording.env}, by the {recording.agent}. Their "
                f"mean return is {short(means[figures.RETURN])}, and {falls} fell. "
                "The worst follow."
            ),
            "<details><summary>Mean figures</summary>",
            markup.table(["figure", "mean"], ([name, f"{v:.5g}"] for name, v in means.items())),
            "</details>",
        ]
    }
    for episode in recording.worst():
        own, end = episode["figures"], episode["end"]
        how = "reached the time limit at" if end == TIMED_OUT else f"{end} after"
        seconds = own["length"] / recording.frame_rate
        heading = (
            f"Seed {episode['seed']}: return {short(own[figures.RETURN])}, {how} {seconds:.1f} s"
        )
        found[f"{heading} ({recording.path})"] = _episode(
            recording, episode, ranges.strays(episode)
        )
    return found


def _episode(recording: Recording, episode: dict[str, Any], strays: list[Stray]) -> list[str]:
    film, stills, parts = episode.get("film", "It was recorded without."), {}, []
    if isinstance(film, str):
        parts.append(markup.text(f"There is no film. {film}"))
    else:
        with storage.reading(
            file := recording.file(episode, "mp4"), CompetitorError, "Record again."
        ):
            parts.append(markup.video(file.read_bytes()))
        with storage.reading(
            file := file.with_suffix(".stills.npz"), CompetitorError, "Record again."
        ):
            stills = read_npz(file)
    arrays = recording.arrays(episode)
    shown = sorted(strays[:MOST_LINES], key=lambda stray: stray.left)
    parts.insert(
        0, markup.chart(_axis, Ending(recording, arrays, shown, stills), "Its last seconds")
    )
    times = _times(recording, arrays)
    rows = [
        [
            s.name,
            f"{times[-1] - times[s.left]:.2f} s",
            f"{s.furthest:.3g}",
            "{:.3g} to {:.3g}".format(*s.usual),
        ]
        for s in shown
    ]
    heading = ["left its usual range", "before the end", "went as far as", "usually"]
    more = f"So did {len(strays) - len(shown)} more, by less." if strays[MOST_LINES:] else ""
    none = "" if recording.pipeline.pixels else "No feature left its usual range before the end."
    return [*parts, markup.table(heading, rows) * bool(rows), markup.text(more if rows else none)]


def _times(recording: Recording, arrays: storage.Arrays) -> np.ndarray:
    """Of each observation."""
    return np.append(0, arrays["frames"].cumsum()) / recording.frame_rate


def _axis(figure: charts.Figure, ending: Ending) -> None:
    recording, arrays, strays, stills = ending
    times = _times(recording, arrays)
    start = max(times[-1] - FILM_SECONDS, 0)
    first = min(max(int(np.searchsorted(times, start, "right")) - 1, 0), len(times) - 2)
    edges, decisions = times[first:], arrays["decisions"][first:]
    heights = {"Actions": min(0.5 + 0.11 * decisions.shape[1], 3), "Reward, and its terms": 1.3}
    heights |= {"The critics' value": 1.0} if "q" in arrays else {}
    heights |= {"Features, against their usual range": 1.3} if strays else {}
    if stills:
        height, width = stills["pictures"].shape[1:3]
        heights = {"": min(7.3 / len(stills["frames"]) * height / width, 2)} | heights
    figure.set_figheight(sum(heights.values()) + 0.42 * len(heights) + 0.3)
    grid = figure.subplots(len(heights), sharex=True, height_ratios=list(heights.values()))
    for axes, title in zip(grid, heights, strict=True):
        axes.set_title(title)
        if not title:
            ends = [start, *stills["frames"] / recording.frame_rate]
            for picture, left, right in zip(stills["pictures"], ends, ends[1:], strict=False):
                axes.imshow(picture, extent=(left, right, 0, 1), aspect="auto")
                axes.axvline(right, color="white")
            axes.set_axis_off()
        elif title == "Actions":
            _actions(figure, axes, edges, decisions, recording.action_names)
        elif title.startswith("Reward"):
            sizes = {n: np.nansum(np.abs(v[first:])) for n, v in arrays.items() if _TERM.search(n)}
            sizes.pop("info.real_reward", None)
            terms = sorted(sizes, key=lambda name: -sizes[name])[: MOST_LINES - 1]
            for name in ("rewards", *terms):  # all for one frame, as an info's are
                each = arrays[name] / (1 if name.startswith("info.") else arrays["frames"])
                label = "reward" if name == "rewards" else charts.clipped(name, 26)
                axes.stairs(each[first:], edges, baseline=None, label=label, lw=1.3)
        elif title.endswith("value"):
            axes.stairs(arrays["q"][first:], edges, baseline=None, lw=1.3)
        else:
            axes.axhspan(0, 1, color="#e2e8f0")
            for stray in strays:
                label = "\u200b" + charts.clipped(stray.name, 26)  # a leading _ would hide it
                axes.plot(edges, stray.course[first:].clip(-3, 4), label=label, lw=1.1)
            axes.set_yticks([0, 1], ["low", "high"])
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handlelength=1)
    grid[-1].set(xlim=(start, times[-1]), xlabel="seconds")


def _actions(
    figure: charts.Figure, axes: Any, edges: np.ndarray, decisions: np.ndarray, names: list[str]
) -> None:
    count = decisions.shape[1]
    rows = np.arange(count + 1) - 0.5
    mesh = axes.pcolormesh(
        edges, rows, decisions.T, cmap="RdBu_r", vmin=-1, vmax=1, rasterized=True
    )
    axes.invert_yaxis()
    if count <= MOST_NAMED:
        labels = names if len(names) == count else map(str, range(count))
        axes.set_yticks(range(count), [charts.clipped(name, 18) for name in labels], fontsize=7)
    bar = figure.colorbar(mesh, cax=axes.inset_axes((1.015, 0, 0.015, 1)))
    bar.set_ticks([-1, 1], labels=["least", "most"])
