"""Builds the pipeline for an env, and checks that a stored one fits an env."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from competitor.errors import AgentError, SettingsError
from competitor.policy.pipeline import Pipeline
from competitor.policy.pixels import Pixels
from envfarm.client.lease import LeasedEnv
from envfarm.envs.actions import ActionChoice, ActionScale
from envfarm.envs.layout import Layout, LayoutError
from envfarm.envs.spaces import layout_of


def pipeline_for(
    env: LeasedEnv, skip: int, window: int, within: Sequence[float] | None = None
) -> Pipeline:
    """`within` is a low and a high bound that actions keep to, inside the env's own."""
    space = env.action_space
    if not isinstance(space, Box | Discrete):
        raise SettingsError(
            f"The actions of {env.env_id} are {type(space).__name__}, which no learner takes. "
            "Wrap the env so that its action space is a Box or Discrete."
        )
    try:
        layout = layout_of(env.observation_space, env.example_observation)
    except LayoutError as error:
        raise SettingsError(f"{env.env_id} cannot be trained on. {error}") from None
    if isinstance(space, Discrete):
        choice = ActionChoice(int(space.n), int(space.start), space.dtype)
        return Pipeline(skip, layout, window, choice)
    if not within:
        return Pipeline(skip, layout, window, ActionScale(space.low, space.high, space.dtype))
    low, high = np.maximum(space.low, within[0]), np.minimum(space.high, within[1])
    if (low > high).any():
        raise SettingsError(f"--action-range lies outside the env's actions, {space}. Widen it.")
    return Pipeline(skip, layout, window, ActionScale(low, high, space.dtype), narrowed=True)


def picture_shape(observation: Any) -> tuple[int, ...] | None:
    """Its height, width and channels, if it is a picture."""
    if not isinstance(observation, np.ndarray) or observation.dtype != np.uint8:
        return None
    shape = (*observation.shape, 1) if observation.ndim == 2 else observation.shape
    return shape if len(shape) == 3 and shape[2] in (1, 3, 4) else None


def pixels_for(env: LeasedEnv, side: int, grey: bool, differences: bool) -> Pixels:
    if not (shape := picture_shape(env.example_observation)):
        raise SettingsError(
            f"--pixels needs an observation of bytes, shaped (height, width) or (height, width, "
            f"1, 3 or 4), and that of {env.env_id} is not. To learn from what the env draws, add "
            "--env-arg observe_screen=true."
        )
    return Pixels(shape, side, grey, differences)


def names_of(env: LeasedEnv, layout: Layout) -> list[str]:
    """The env's own names for its flat observation, if it has one for each value."""
    return env.observation_names if len(env.observation_names) == layout.size else layout.names


def check_fit(pipeline: Pipeline, observation: Any, action_space: Any) -> None:
    try:
        pipeline.layout.flatten(observation)
    except LayoutError as error:
        raise misfit(str(error)) from None
    ours = pipeline.scale
    if isinstance(ours, ActionChoice):
        choices = Discrete(ours.size, start=int(ours.low))
        if isinstance(action_space, Discrete) and (action_space.n, action_space.start) == (
            ours.size,
            ours.low,
        ):
            return
        raise misfit(f"It was trained on the actions {choices}, but the env takes {action_space}.")
    if isinstance(action_space, Box):
        theirs = ActionScale(action_space.low, action_space.high)
        if ours.low.shape == theirs.low.shape:
            bounds = np.array([ours.low, ours.high])
            allowed = np.clip(bounds, action_space.low, action_space.high)
            if np.allclose(bounds, allowed if pipeline.narrowed else [theirs.low, theirs.high]):
                return
    trained = Box(ours.low, ours.high, dtype=np.float64)
    raise misfit(f"It was trained on the actions {trained}, but the env takes {action_space}.")


def misfit(cause: str) -> AgentError:
    return AgentError(
        f"The agent does not fit this env. {cause} Use the env and arguments it was trained on."
    )
