"""Writes a report. The runs may be live."""

import math
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from competitor import storage
from competitor.errors import CompetitorError
from competitor.evaluation.arena import open_to_watch
from competitor.experiments import survey
from competitor.report import charts, endings, markup, page
from competitor.report.history import History, grouped
from competitor.report.page import Film
from competitor.runs.choice import choose
from competitor.runs.recording import INDEX, Recording, is_recording
from competitor.runs.run import Run
from competitor.video import Video
from envfarm.envs.simulator import frame_rate
from envfarm.errors import EnvfarmError

MOST_RUNS = 100
FILM_SECONDS = 10

Place = str | os.PathLike[str]


def write_report(runs: Place | Sequence[Place], out: Place, film: bool = True) -> Path:
    """`out` ends in .html for the page, or in .png for the curves alone.

    Each of `runs` is a run, a folder of runs, a sweep or recorded episodes.
    """
    out, runs = Path(out), [runs] if isinstance(runs, str | os.PathLike) else runs
    suffix = out.suffix.lower()
    if suffix not in (".html", ".htm", ".png") or out.is_dir():
        raise CompetitorError(f"Cannot write {out}: name a file that ends in .html or .png.")
    if suffix != ".png" and out.exists() and markup.MARK.encode() not in out.read_bytes()[:1000]:
        raise CompetitorError(f"{out} exists, and is not a report. Choose another --out.")
    if not 1 <= len(runs) <= MOST_RUNS:
        raise CompetitorError(f"A report takes 1 to {MOST_RUNS} runs, not {len(runs)}.")
    sections: dict[str, Sequence[str]] = {}
    recordings, places = [], []
    for path in {os.path.realpath(run): Path(run) for run in runs}.values():
        if is_recording(path):
            recordings.append(Recording.read(path))
        elif (path / survey.SWEEP).exists():
            from competitor.report import search  # Optuna

            own, finals = search.sections(path)
            sections |= {f"{name} ({path})" if runs[1:] else name: own[name] for name in own}
            places += finals
        else:
            places += (survey.find(path) if path.is_dir() else []) or [Run(path).path]
            recordings += [Recording.read(file.parent) for file in sorted(path.glob(f"*/{INDEX}"))]
    if len(found := survey.find(places)) > MOST_RUNS:
        raise CompetitorError(
            f"A report takes up to {MOST_RUNS} runs, not {len(found)}. Name fewer."
        )
    histories = [History(Run(path)) for path in found]
    groups = grouped(histories)
    if suffix == ".png":
        if not groups:
            raise CompetitorError("--png draws the curves of runs, and there is none. Name one.")
        storage.replace(out, charts.draw(charts.returns, groups, "png"))
        return out
    if groups:
        sections |= page.sections(groups, _film(max(histories, key=_score)) if film else None)
    for recording in recordings:
        sections |= endings.sections(recording)
    envs = [*(history.run.task.id for history in histories), *(one.env for one in recordings)]
    text = markup.document(", ".join(dict.fromkeys(envs)) or str(runs[0]), sections)
    storage.replace(out, text.encode(errors="replace"))
    return out


def _score(history: History) -> float:
    return -math.inf if (score := history.status.get("best_score")) is None else score


def _film(history: History) -> Film:
    try:
        choice = choose(history.run, None, None, None)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "film.mp4")
            with open_to_watch(choice, "rgb_array") as env, Video(file) as video:
                rate, agent = frame_rate(env), choice.agent
                frames = min(agent.task.frame_limit or math.inf, math.ceil(FILM_SECONDS * rate))
                agent.task = replace(agent.task, frame_limit=int(frames))
                agent.play(env, seed=0, on_step=lambda: video.frame(env.render, rate))
            caption = f"Up to {FILM_SECONDS} seconds of seed 0, by the {choice.label}."
            return Film(caption, file.read_bytes())
    except (CompetitorError, EnvfarmError, OSError, ValueError) as error:
        print(caption := f"There is no film. {error}", file=sys.stderr)
        return Film(caption)
