"""Plays an export as a grader would, and reports what to expect of the real one."""

import os
import statistics
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from competitor.config.request import with_wrappers
from competitor.errors import AgentError, SettingsError
from competitor.evaluation.contenders import Results, Who, contender, results, seeds_for, written
from competitor.figures import short
from competitor.policy.task import Task
from competitor.runs.choice import is_harmless, lacking_wrappers
from competitor.settings import number
from competitor.tagged import untagged
from envfarm import limits
from envfarm.envs import handed, ids
from envfarm.envs.actions import ActionParts, assemble, numbers_of
from envfarm.envs.spaces import action_form, action_trouble
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile
from submissions.defaults import FORMS, REHEARSAL_EPISODES, UNSEEN_SEED
from submissions.errors import ExportError
from submissions.exporting import manifest
from submissions.interval import interval
from submissions.playing.actions import clipped
from submissions.playing.player import ANSWER_SECONDS, Player
from submissions.playing.venue import Venue, seed_range
from submissions.rules import Clip, checked_clip, rules_for

GRACE_SECONDS = 2.0  # past the step limit, after which a late policy counts as hung


def rehearse(
    folder: str | os.PathLike[str],
    task: Any = None,
    *,
    format: str | None = None,
    episodes: int | None = None,
    seed: int = UNSEEN_SEED,
    clip: Clip | None = None,
    step_limit: float | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    player: str | None = None,
    opponent: Who | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    allow_mismatch: bool = False,
) -> dict[str, Any]:
    """Play the folder's policy.py or model.onnx on the env `task`. This runs that policy.py.

    `step_limit` is in seconds; the report counts the decisions that took longer as `late`.
    """
    folder, who = Path(folder), None if opponent is None else contender(opponent)
    if step_limit is not None:
        step_limit = number("--step-limit", step_limit, float, 1e-6, limits.MAX_TIMEOUT)
    present = [form for form, name in FORMS.items() if (folder / name).is_file()]
    if not present or format not in (None, *present):
        wanted = FORMS.get(str(format)) or " or ".join(FORMS.values())
        raise ExportError(f"{folder} has no {wanted}. Make it with `competitor export`.")
    export = manifest.read(folder)
    played = _task(folder, export and export.task, None if task is None else handed.id_of(task))
    played = replace(played, args=played.args | with_wrappers(env_args, wrappers))
    rules = rules_for(played.id)
    usual = (rules and rules.bouts) or REHEARSAL_EPISODES
    seeds = seed_range(seed, usual if episodes is None else episodes)
    seats = player, export and export.task.args.get(ids.PLAYER), rules and rules.player
    if seat := next(filter(None, seats), None):
        played = replace(played, args={ids.PLAYER: seat} | played.args)
    form = format or ("onnx" if rules and "onnx" in present else present[0])
    clip = checked_clip(clip, played.id)
    pipeline = export and export.pipeline
    try:
        venue = Venue(played, pipeline, farm, key_file, allow_mismatch, opponent=who)
    except AgentError as error:
        raise AgentError(
            " ".join([str(error), *(_unlike(export, played, []) if export else ())])
        ) from None
    with venue:
        seeds = seeds_for(venue.places, seeds[0], len(seeds))
        report = perform(folder, form, venue, seeds, export and export.validation, clip, step_limit)
    report["warnings"] += _unlike(export, played, venue.env.wrappers) if export else []
    made_for = export.task.args.get(ids.PLAYER) if export else None
    if made_for not in (None, played.args.get(ids.PLAYER)) and not venue.env.game["symmetric"]:
        report["warnings"].append(f"The export is the agent of {made_for}, and played another.")
    if export and export.changed:
        names = " and ".join(export.changed)
        report["warnings"].append(f"{names} changed after the export was checked.")
    return report


def perform(
    folder: Path,
    form: str,
    venue: Venue,
    seeds: range,
    validation: float | None,
    clip: Clip | None,
    step_limit: float | None = None,
) -> dict[str, Any]:
    space = venue.env.action_space
    if trouble := venue.env.action_trouble or action_trouble(space):
        raise ExportError(f"No export gives this task's actions. {trouble}")
    patience = step_limit + GRACE_SECONDS if step_limit else ANSWER_SECONDS
    with Player(folder, form, venue.layout, patience) as player:
        graded = _Graded(player, space, clip)
        episodes = venue.play(graded, seeds)
    returns = [episode.reward for episode in episodes.values()]
    seconds = np.array(player.seconds)
    middle, slow, slowest = np.percentile(seconds * 1e3, [50, 99, 100]).tolist()
    report: dict[str, Any] = {
        "file": str(folder / player.name),
        "env": venue.task.id,
        "env_args": venue.task.own_args,
        "mean": statistics.fmean(returns),
        "interval": interval(returns),
        "validation": validation,
        "returns": returns,
        "lengths": [episode.length for episode in episodes.values()],
        "seeds": list(episodes),
        "falls": sum(episode.fell for episode in episodes.values()),
        "faults": len(venue.faults),
        **({"solved": statistics.fmean(venue.solved)} if venue.solved else {}),
        "decision_ms": {"median": middle, "p99": slow, "max": slowest},
        "late": int((seconds > (step_limit or np.inf)).sum()),
        "clipped": graded.changed / len(seconds),
    }
    if game := venue.env.game:  # whose validation was against others
        name = venue.opponent.name if venue.opponent else game["scripts"][0]
        report |= {"validation": None, "game": {"opponent": name, **results(venue.games)}}
        report |= {count: report["game"][count] for count in (*Results._fields, "win_rate")}
    return report | {"warnings": _warnings(report, venue.faults)}


def summary(report: dict[str, Any]) -> str:
    bounds, times = report["interval"], report["decision_ms"]
    doubt = f", 95% interval {short(bounds[0])} to {short(bounds[1])}" if bounds else ""
    solved = f"  solved     {report['solved']:.0%} at their end\n" if "solved" in report else ""
    ends = f"  falls      {report['falls']}\n{solved}"  # which in a game are its losses and wins
    return (
        f"{report['file']} played {len(report['returns'])} episodes of {report['env']}, "
        f"with {_arguments(report['env_args'])}\n"
        f"  score      {short(report['mean'])}{doubt}\n"
        f"{'' if 'game' in report else ends}"
        f"  decisions  median {times['median']:.3f} ms, 99% within {times['p99']:.3f} ms, "
        f"slowest {times['max']:.3f} ms"
    ) + (f"\nAgainst {game['opponent']}\n{written(game)}" if (game := report.get("game")) else "")


class _Graded:
    """A player whose actions are clipped as the grader clips them."""

    def __init__(self, player: Player, space: Any, clip: Clip | None) -> None:
        self._player, self._space, self._clip = player, space, clip
        self.reset = player.reset
        self.changed = 0

    def act(self, observation: Any) -> Any:
        wanted = self._player.act(observation)
        try:
            action = clipped(_shaped(wanted, self._space), self._space, self._clip)
        except ValueError as error:
            raise ExportError(f"{self._player.name} does not fit this task. {error}") from None
        given, asked = (numbers_of(one).astype(np.float32) for one in (action, wanted))
        self.changed += not np.array_equal(given, asked)
        return action


def _shaped(action: Any, space: Any) -> Any:
    """A graph gives all the parts of a Dict or a Tuple as one vector."""
    if isinstance(space, Dict | Tuple) and isinstance(action, list):
        parts = ActionParts(action_form(space), joint=False)
        if len(action) == parts.low.size and all(type(n) is float for n in action):
            return assemble(parts.form, iter(action))
    return action


def _task(folder: Path, exported: Task | None, named: str | None) -> Task:
    """A named task is the stock one, as a grader has it. An export never names a wrapper."""
    if named is not None:
        rules = rules_for(named)
        return Task(rules.env_id if rules and named.lower() == rules.name else named)
    if exported is None or not is_harmless(exported.id):
        hint = f" It was exported for {exported.id!r}." if exported else ""
        raise SettingsError(f"Name the env to play {folder} on, with --task ID.{hint}")
    return replace(exported, args={k: v for k, v in exported.args.items() if k != ids.WRAPPERS})


def _unlike(export: manifest.Manifest, played: Task, wrappers: list[str]) -> list[str]:
    """How the env that is played differs from the one of training."""
    found = []
    if export.task.own_args | {ids.PLAYER: 0} != played.own_args | {ids.PLAYER: 0}:
        found.append(
            f"The agent was trained with {_arguments(export.task.own_args)}, and this env has "
            f"{_arguments(played.own_args)}. --env-arg gives others."
        )
    lacking = ", ".join(name for name in export.wrappers if name not in wrappers)
    if lacking := lacking or lacking_wrappers(export.task, played):
        found.append(
            f"The agent was trained behind {lacking}, which the export does not carry, "
            "and this env lacks. --wrapper adds one, if the grader has it."
        )
    return found


def _arguments(args: dict[str, Any]) -> str:
    args = {"player" if key == ids.PLAYER else key: value for key, value in args.items()}
    return (
        ", ".join(f"{key}={value!r:.80}" for key, value in untagged(args).items()) or "no arguments"
    )


def _warnings(report: dict[str, Any], faults: list[str]) -> list[str]:
    found = []
    validation, bounds = report["validation"], report["interval"]
    if validation is not None and report["mean"] < validation:
        verdict = (
            "The gap is wider than the interval, so expect the lower figure."
            if bounds and bounds[1] < validation
            else "That may be chance; more --episodes would tell."
        )
        found.append(
            f"The score, {report['mean']:.6g}, is below the run's validation, {validation:.6g}. "
            + verdict
        )
    if report["clipped"]:
        found.append(f"The grader's clipping changed {report['clipped']:.1%} of the actions.")
    if faults:
        found.append(
            f"{len(faults)} more episodes were cut short, and are not counted. {faults[-1]}"
        )
    return found
