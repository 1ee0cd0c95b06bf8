"""An agent's features and actions by name, for `competitor layout`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from competitor.config.config import Config
from competitor.config.request import Place, Request
from competitor.design.combinations import suggestions
from competitor.design.groups import action_names
from competitor.design.stages import design
from competitor.errors import SettingsError
from competitor.memory.symmetry import Symmetry
from competitor.policy.pipeline import Pipeline
from competitor.policy.task import Task
from competitor.runs.choice import load_whole
from competitor.runs.run import Run
from competitor.tasks.presets import preset
from competitor.workers.leases import Leases
from envfarm.envs.actions import Actions, ActionScale

Listing = dict[str, list[dict[str, Any]]]
_MOST_NAMED = 3  # of a group's actions


def of_env(config: Place | None, flags: Mapping[str, Any], settings: Mapping[str, Any]) -> Listing:
    request = Request.of(config, flags, settings)
    if not request.env:
        raise SettingsError("Name an env's id, a run or an agent file.")
    s = Config.of(request.settings, preset(request.env)).run
    task = Task(request.env, request.all_env_args)
    options = None, s.step_timeout, request.allow_mismatch
    with Leases(task, request.farm, request.key_file, 1, *options) as leases:
        [env] = leases.take()
        defaults = suggestions(request.env, env, s, request.settings)
        pipeline, names, symmetry = design(env, Config.of(request.settings, defaults))
        first = pipeline.sight().push(pipeline.layout.flatten(env.reset(seed=0)[0]))[-1]
    listing = _listing(pipeline, names, env.action_names, symmetry)
    for row, value in zip(listing["features"], first.tolist()[: len(names)], strict=False):
        row["example"] = value
    return listing


def of_agent(source: str) -> Listing:
    pipeline = load_whole(source).pipeline
    run = Run(source) if os.path.isdir(source) else None
    return _listing(
        pipeline, run.names if run else pipeline.names, [], run.symmetry if run else None
    )


def _listing(
    pipeline: Pipeline, names: Sequence[str], actions: Sequence[str], symmetry: Symmetry | None
) -> Listing:
    if pipeline.pixels:
        names = ["a picture of {} x {} x {} bytes".format(*pipeline.pixels.shape)]
    listing: Listing = {
        "features": [{"name": name} for name in names],
        "actions": _outputs(pipeline.scale, actions),
    }
    if symmetry:
        for rows, (places, signs) in zip(
            listing.values(), (symmetry[:2], symmetry[2:]), strict=True
        ):
            for row, place, sign in zip(rows, places, signs, strict=True):
                if sign < 0 or rows[place] is not row:
                    row["mirror"] = "-" * (sign < 0) + rows[place]["name"]
    return listing


def _outputs(scale: Actions, given: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each of the policy's outputs. A group has the bounds of its first action."""
    if not isinstance(scale, ActionScale):
        return [{"name": name} for name in action_names(given, scale.size)]
    names, drivers = action_names(given, scale.low.size), scale.spread(np.arange(scale.size))
    rows = []
    for output in range(scale.size):
        own = np.flatnonzero(drivers == output).tolist()
        name = " ".join(names[i] for i in own[:_MOST_NAMED])
        if len(own) > _MOST_NAMED:
            name += f" and {len(own) - _MOST_NAMED} more"
        rows.append({"name": name, "low": scale.low.flat[own[0]], "high": scale.high.flat[own[0]]})
    return rows
