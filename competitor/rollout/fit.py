"""Checks that a stored pipeline fits an env."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from competitor.errors import AgentError
from competitor.policy.pipeline import Pipeline
from envfarm.client.lease import LeasedEnv
from envfarm.envs.actions import ActionChoice, ActionParts, ActionScale
from envfarm.envs.layout import Layout, LayoutError
from envfarm.envs.spaces import action_form


def names_of(env: LeasedEnv, layout: Layout) -> list[str]:
    """The env's own names for its flat observation, if it has one for each value."""
    return env.observation_names if len(env.observation_names) == layout.size else layout.names


def check_fit(pipeline: Pipeline, observation: Any, action_space: Any) -> None:
    try:
        pipeline.layout.flatten(observation)
    except LayoutError as error:
        raise misfit(str(error)) from None
    check_actions(pipeline, action_space)


def check_actions(pipeline: Pipeline, space: Any) -> None:
    """Actions of several parts may be given by their form."""
    trained: Any
    if isinstance(ours := pipeline.scale, ActionParts):
        trained = ours.form
        with suppress(LayoutError):
            if space == ours.form or action_form(space) == ours.form:
                return
    elif isinstance(ours, ActionChoice):
        trained = Discrete(ours.size, start=int(ours.low))
        if isinstance(space, Discrete) and (space.n, space.start) == (ours.size, ours.low):
            return
    else:
        trained = Box(ours.low, ours.high, dtype=np.float64)
        if isinstance(space, Box) and space.shape == ours.low.shape:
            bounds, theirs = np.array([ours.low, ours.high]), ActionScale(space.low, space.high)
            allowed = np.clip(bounds, space.low, space.high)
            if np.allclose(bounds, allowed if pipeline.narrowed else [theirs.low, theirs.high]):
                return
    raise misfit(f"It was trained on the actions {trained}, but the env takes {space!s:.2000}.")


def misfit(cause: str) -> AgentError:
    return AgentError(
        f"The agent does not fit this env. {cause} Use the env and arguments it was trained on."
    )
