"""Which of several settings is better, from their runs."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from competitor.config import curriculum
from competitor.config.request import Place
from competitor.errors import CompetitorError, RunError
from competitor.evaluation.scoring import evaluate
from competitor.experiments import evidence, survey
from competitor.runs import tables
from competitor.runs.choice import is_same_env
from competitor.runs.run import Run
from competitor.settings import number


def compare(
    places: Place | Sequence[Place], score: float | None = None, episodes: int | None = None
) -> dict[str, Any]:
    """Group the runs under `places` by their settings, best first, and give a verdict.

    A run counts with its best validation, or with its agent's score on `episodes` unseen ones.
    `score` is the one to time; by default, the lowest group's.
    """
    runs, scores, notes = _scored(survey.find(places), episodes)
    settings = [survey.settings_of(run) for run in runs]
    names = survey.differing(settings, survey.INCIDENTAL)
    members = survey.alike(settings, survey.INCIDENTAL)
    members.sort(key=lambda group: -evidence.iqm([scores[i] for i in group]))
    labels = survey.labels([[runs[i].path for i in group] for group in members])
    each = {label: [scores[i] for i in m] for label, m in zip(labels, members, strict=True)}
    target = evidence.iqm(each[labels[-1]]) if score is None else number("--score", score, float)
    groups = [
        {
            "name": label,
            "runs": [str(runs[i].path) for i in group],
            "scores": each[label],
            "iqm": evidence.iqm(each[label]),
            "interval": evidence.interval(each[label]),
            "settings": {n: settings[group[0]][n] for n in names if n in settings[group[0]]},
            "beats": {o: evidence.beats(each[label], each[o]) for o in labels if o != label},
            "time_to_score": _time_to(target, [runs[i] for i in group]),
        }
        for label, group in zip(labels, members, strict=True)
    ]
    verdict = _no_contest(runs, len(groups), episodes is None) or evidence.judge(each)
    return {
        "groups": groups,
        "score": target,
        "verdict": verdict.text,
        "winner": verdict.winner,
        "more_seeds": verdict.more_seeds,
        "notes": notes,
    }


def _scored(paths: list[Path], episodes: int | None) -> tuple[list[Run], list[float], list[str]]:
    runs, scores, notes = [], [], []
    originals: dict[str, Path] = {}
    for path in paths:
        try:
            status = (run := Run(path)).status()
        except CompetitorError as error:
            notes.append(f"Left out {path}. {error}")
            continue
        score = status.get("best_score")
        if episodes is not None and run.agent_path(run.default_pick).exists():
            score = evaluate(run, episodes=episodes)["score"]
        if score is None:
            notes.append(f"Left out {path}, which has no score and is {status['state']}.")
            continue
        same = run.launches[:1] if not run.config.run.reproducible else None
        mark = repr([survey.settings_of(run), same, score])
        if originals.setdefault(mark, path) != path:
            notes.append(f"Left out {path}, which is a copy of {originals[mark]}.")
            continue
        if status["state"] != "finished":
            notes.append(f"{path} is {status['state']} at step {status['steps']}, and counts so.")
        runs.append(run)
        scores.append(score)
    if not runs:
        fix = "Train further, or give --episodes N." if paths else "Name runs, or folders of them."
        raise RunError(f"There is no run with a score there. {fix}")
    return runs, scores, notes


def _no_contest(runs: list[Run], groups: int, validated: bool) -> evidence.Verdict | None:
    if groups == 1:
        why = "these runs all have the same settings. Add runs with others"
    elif not all(is_same_env(run.task.id, runs[0].task.id) for run in runs):
        why = "these runs are of different envs. Name those of one"
    elif len({run.stage for run in runs}) > 1 and not all(run.on_last_task for run in runs):
        why = "these runs are at different stages, whose scores do not compare. Train them further"
    elif len({run.config.run.score_by for run in runs}) > 1:
        why = "these runs differ in --score-by. Name those that agree"
    elif validated and any(run.pipeline.seats for run in runs) and _panels_differ(runs):
        why = "each run was validated against other opponents. Give --episodes N, or use tournament"
    else:
        return None
    return evidence.Verdict(None, f"We cannot tell; {why}.")


def _panels_differ(runs: list[Run]) -> bool:
    settings = [run.config.run for run in runs]
    panels = {s.panel or (place if s.self_play else s.opponent) for place, s in enumerate(settings)}
    return len(panels) > 1


def _time_to(score: float, runs: list[Run]) -> dict[str, Any]:
    """Medians, of the first validation that reached it. None unless half of the runs did."""
    least = score - 1e-8 * abs(score)  # as the tables round it
    firsts = [
        next(
            (
                row
                for row in tables.read(run.path / tables.VALIDATIONS)
                if row["steps"] > began
                and any(row[n] is not None and row[n] >= least for n in ("actor", "ensemble"))
            ),
            None,
        )
        for run, began in ((run, _task_began(run)) for run in runs)
    ]
    found: dict[str, Any] = {"reached": sum(map(bool, firsts))}
    for name in ("steps", "seconds"):
        median = statistics.median_low(row[name] if row else math.inf for row in firsts)
        found[name] = median if math.isfinite(median) else None
    return found


def _task_began(run: Run) -> int:
    staged = curriculum.changes_task(run.config.run.stage[: run.stage])
    return run.status().get("stage_began", 0) if staged else -1
