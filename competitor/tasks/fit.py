"""Builds the pipeline for an env, and checks that a stored one fits an env."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from competitor.errors import AgentError, SettingsError
from competitor.policy.pipeline import Pipeline
from envfarm.actions import ActionScale
from envfarm.layout import LayoutError
from envfarm.lease import LeasedEnv
from envfarm.spaces import layout_of


def pipeline_for(env: LeasedEnv, skip: int, window: int) -> Pipeline:
    space = env.action_space
    if not isinstance(space, Box):
        raise SettingsError(
            f"DDPG needs continuous actions, but those of {env.env_id} are "
            f"{type(space).__name__}. Use an env whose action space is a Box."
        )
    try:
        layout = layout_of(env.observation_space, env.example_observation)
    except LayoutError as error:
        raise SettingsError(f"{env.env_id} cannot be trained on. {error}") from None
    return Pipeline(skip, layout, window, ActionScale(space.low, space.high, space.dtype))


def check_fit(pipeline: Pipeline, observation: Any, action_space: Any) -> None:
    try:
        pipeline.layout.flatten(observation)
    except LayoutError as error:
        raise misfit(str(error)) from None
    ours = pipeline.scale
    if isinstance(action_space, Box):
        theirs = ActionScale(action_space.low, action_space.high)
        if ours.low.shape == theirs.low.shape and np.allclose(
            [ours.low, ours.high], [theirs.low, theirs.high]
        ):
            return
    trained = Box(ours.low, ours.high, dtype=np.float64)
    raise misfit(f"It was trained on the actions {trained}, but the env takes {action_space}.")


def misfit(cause: str) -> AgentError:
    return AgentError(
        f"The agent does not fit this env. {cause} Use the env and arguments it was trained on."
    )
