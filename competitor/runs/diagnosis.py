"""The usual diseases of a run, each with the setting that helps. They show in its validations."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from competitor.errors import RunError
from competitor.figures import RETURN, of_kind, short
from competitor.runs import tables
from competitor.runs.run import Run
from competitor.settings import flag

STUCK = 0.5  # of the actions
FAR = 0.5  # of a value's size
RULING = 0.9  # of all terms' sizes
GAIN = 0.02  # of the scores' range, below which there is none
PLATEAU_VALIDATIONS = 6
_EXPLORING = ("deviation", "epsilon_end", "temperature", "entropy_bonus")  # in place of --noise


class Disease(NamedTuple):
    name: str
    text: str


def diagnose(run: Run, status: dict[str, Any]) -> list[Disease]:
    try:
        rows = tables.read(run.path / tables.VALIDATIONS)
    except RunError:  # which a report names, and a resume mends
        return []
    entered = run.config.run.stage[: run.stage]  # for checkpoints that do not say when
    began = status.get("stage_began", max((s.get("at_step", 0) for s in entered), default=0))
    rows = [
        {name: value for name, value in row.items() if value is not None}
        for row in rows
        if (row["steps"] or 0) > max(began, run.config.run.warmup) and row["actor"] is not None
    ]
    checks = {
        "stuck actions": _stuck,
        "values": _values,
        "plateau": _plateau,
        "ruling term": _ruling,
        "gap": _gap,
    }
    if run.pipeline.seats:  # whose validation is against other opponents than its training
        del checks["values"], checks["gap"]
    found = {name: check(rows, run, status) for name, check in checks.items() if rows}
    return [Disease(name, text) for name, texts in found.items() for text in texts]


def _stuck(rows: list[tables.Row], run: Run, status: dict[str, Any]) -> Iterator[str]:
    if (share := rows[-1].get("stuck", 0)) >= STUCK:
        penalty = "Raise --saturation-penalty, or lower" * ("saturation_penalty" in run.config.own)
        yield (
            f"{share:.0%} of the actions are stuck at a bound all through an episode, where the "
            f"actor hardly learns. {penalty or 'Lower'} --actor-lr."
        )


def _values(rows: list[tables.Row], run: Run, status: dict[str, Any]) -> Iterator[str]:
    pairs = [(r["q"], r["discounted_return"]) for r in rows if {"q", "discounted_return"} <= {*r}]
    if len(pairs) < 2:
        return
    far = FAR * max(abs(real) for _, real in pairs)
    gaps = [q - real for q, real in pairs[-2:]]
    q, real = map(short, pairs[-1])
    said = f"The critic's values are far from real returns: it expects {q}, and {real} follows."
    if min(gaps) > far:
        drop = "Raise --dropped-quantiles, or lower" * (run.config.own.get("quantiles", 1) > 1)
        yield f"{said} {drop or 'Lower'} --discount or --critic-lr."
    elif max(gaps) < -far:
        longer = "--n-step or " * ("n_step" in run.config.own)
        yield f"{said} It catches up sooner with a larger {longer}--updates-per-step."


def _plateau(rows: list[tables.Row], run: Run, status: dict[str, Any]) -> Iterator[str]:
    scores = [row["actor"] for row in rows]
    solved = rows[-1].get("solved") == 1 or run.current.run.is_met_by(max(scores))
    if len(rows) < PLATEAU_VALIDATIONS or solved:
        return
    enough = max(scores) - GAIN * max(max(scores) - min(scores), abs(max(scores)))
    since = next(row for row in rows if row["actor"] >= enough)
    if since["steps"] <= (rows[0]["steps"] + rows[-1]["steps"]) / 2:
        explore = _exploration(run)
        yield (
            f"The score is on a plateau: it has not gained since step {since['steps']}. If the "
            f"task allows more, try a larger {explore}, --discount or --hidden, or another --seed."
        )


def _exploration(run: Run) -> str:
    """The flag that sets how much this learner explores."""
    return flag(next((name for name in _EXPLORING if run.config.own.get(name)), "noise"))


def _ruling(rows: list[tables.Row], run: Run, status: dict[str, Any]) -> Iterator[str]:
    last = rows[-1]
    if RETURN not in last:
        return
    shapes = of_kind("shape.", last)
    if (name := _ruler(shapes | {"": last[RETURN]})) and shapes:
        yield (
            f"One term rules the reward: {name} adds {short(shapes[name])} to a return of "
            f"{short(last[RETURN])}. Lower its weight in --shape."
        )
    for terms in _parts_of(last[RETURN], last):
        if name := _ruler(terms):
            # A part that grows as the agent learns is likely the task's aim.
            rates = [row[name] / row["length"] for row in rows if name in row and row.get("length")]
            steady = (
                len(rates) > 1
                and max(rates) - min(rates) <= GAIN * abs(terms[name]) / last["length"]
            )
            if steady or terms[name] < 0 < max(terms.values()):
                yield (
                    f"One term rules the reward: {name} makes up {short(terms[name])} of "
                    f"{short(last[RETURN])}. Take some back with --shape='-0.5 * {name}'."
                )


def _ruler(terms: dict[str, float]) -> str:
    name = max(terms, key=lambda name: abs(terms[name]))
    return name if abs(terms[name]) > RULING * sum(map(abs, terms.values())) else ""


def _parts_of(total: float, row: tables.Row) -> Iterator[dict[str, float]]:
    """Sets of info keys that add up to the return: one dict's, or those named as rewards."""
    sets: dict[str, dict[str, float]] = {}
    for name, value in row.items():
        parent, _, key = name.rpartition(".")
        named = parent != "info" or re.search("reward|rwd", key)
        if name.startswith("info.") and named and abs(value - total) > 1e-6 * abs(total):
            sets.setdefault(parent, {})[name] = value
    for terms in sets.values():
        if len(terms) > 1 and abs(sum(terms.values()) - total) <= 0.01 * abs(total):
            yield terms


def _gap(rows: list[tables.Row], run: Run, status: dict[str, Any]) -> Iterator[str]:
    returns = [row[RETURN] for row in rows if RETURN in row]
    if len(returns) < 2 or (training := status.get("recent_return")) is None:
        return
    recent = returns[-3:]  # since recent episodes reach back about as far
    far = FAR * max(abs(training), *map(abs, returns))
    said = f"Training episodes return {short(training)}, and validation {short(recent[-1])}."
    if training - max(recent) > far:
        yield (
            f"{said} The agent leans on its noise, or validation has too few episodes. Lower "
            f"{_exploration(run)}, or raise --validate-episodes."
        )
    elif min(recent) - training > far:
        yield f"{said} It explores too wildly. Lower {_exploration(run)}."
