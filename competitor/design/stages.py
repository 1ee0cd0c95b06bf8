"""What a new run's settings come to on its env: the pipeline, and the mirror if it has one."""

from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from competitor.config.config import Config
from competitor.design.combinations import combinations, refuse_impossible
from competitor.design.groups import action_names, grouped
from competitor.design.pictures import pixels_for
from competitor.design.probing import find_symmetry
from competitor.design.selection import select
from competitor.errors import SettingsError
from competitor.figures import PLAIN, RATING
from competitor.memory.symmetry import Symmetry
from competitor.policy.pipeline import Pipeline
from competitor.policy.seats import has_roles, own_features, own_pipeline
from competitor.rollout.fit import check_fit, names_of
from competitor.rollout.messages import RAISED, Chunk, Request, Setup, Start
from envfarm.client.lease import LeasedEnv
from envfarm.envs.actions import MOST_COMBINATIONS, ActionChoice, ActionParts, Actions, ActionScale
from envfarm.envs.layout import Layout, LayoutError
from envfarm.envs.spaces import action_form, action_trouble, layout_of, usable
from envfarm.envs.views import task_count


class Design(NamedTuple):
    pipeline: Pipeline
    names: list[str]  # of the features that the networks see
    symmetry: Symmetry | None


def design(env: LeasedEnv, config: Config, inherited: Pipeline | None = None) -> Design:
    s = config.run
    try:
        layout = layout_of(env.observation_space, env.example_observation)
    except LayoutError as error:
        raise SettingsError(f"{env.env_id} cannot be trained on. {error}") from None
    if pipeline := inherited:
        if config.algorithm.shares and task_count(layout):  # whose tasks may be new
            leaves = [*pipeline.layout.leaves[:-1], layout.leaves[-1]]
            pipeline = replace(pipeline, layout=Layout(leaves))
        check_fit(pipeline, env.example_observation, env.action_space)
    else:
        actions, narrowed = _actions(env, config)
        roles = "leaves" in env.game.get("seats", [{}])[0]
        pipeline = Pipeline(s.action_repeat, layout, s.window_length, actions, narrowed=narrowed)
        if s.pixels:
            pipeline = replace(
                pipeline, pixels=pixels_for(env, s.pixels, s.grey, s.pixel_differences)
            )
        else:
            pipeline = replace(pipeline, features=select(names_of(env, layout), s, roles))
    pipeline = replace(pipeline, seats=env.game.get("seats"))
    refuse_impossible(config, env, pipeline)
    if has_roles(pipeline) and pipeline.features:
        _refuse_mixing(pipeline)
    own = pipeline.features or pipeline.pixels
    names = pipeline.names if own else names_of(env, pipeline.layout)
    return Design(pipeline, names, find_symmetry(env, pipeline, names, s) if s.mirror else None)


def _refuse_mixing(pipeline: Pipeline) -> None:
    """Each player's agent must get its features from its own observation alone."""
    for place, seat in enumerate(pipeline.seats or ()):
        flat, both = np.zeros((2, pipeline.layout.size), np.float32)
        with suppress(ValueError):  # which says that it has no feature left
            own, varies = own_pipeline(pipeline, place), own_features(pipeline, place)
            seen = np.random.default_rng(0).standard_normal(own.layout.size, np.float32)
            both[seat["offset"] :][: len(seen)] = seen
            found, blank = (pipeline.sight().push(one)[-1] for one in (both, flat))
            blank[varies] = own.sight().push(seen)[-1]
            if np.allclose(found, blank):
                continue
        raise SettingsError(
            f"The features leave {seat['name']} none, or mix its observation with the other "
            "player's. Choose them within each; `competitor layout` lists their names."
        )


def _actions(env: LeasedEnv, config: Config) -> tuple[Actions, bool]:
    """And whether they cover only a part of the env's range."""
    space, within = env.action_space, config.run.action_range
    if trouble := env.action_trouble or action_trouble(space):
        raise SettingsError(
            f"No learner gives the actions of {env.env_id}. {trouble} With a --wrapper, make it a "
            "Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )
    if isinstance(space, Discrete):
        return ActionChoice(int(space.n), int(space.start), space.dtype), False
    if not isinstance(space, Box):
        joint = config.algorithm.chooses and 0 < combinations(space) <= MOST_COMBINATIONS
        return ActionParts(action_form(space), joint), False
    low, high = env.action_bounds or usable(space)
    if within:
        low, high = np.maximum(low, within[0]), np.minimum(high, within[1])
    if (low > high).any():
        raise SettingsError(f"--action-range lies outside the env's actions, {space}. Widen it.")
    narrowed = bool(within) or not np.array_equal([low, high], [space.low, space.high])
    groups = grouped(config.run.group, action_names(env.action_names, np.size(low)))
    return ActionScale(low, high, space.dtype, groups), narrowed


def try_rewards(env: LeasedEnv, setup: Setup) -> None:
    """Play one step with its shaping or hindsight, so that a mistake there shows at once."""
    _play(env, Request(1, setup=setup, start=Start(0)), setup)


def try_score(env: LeasedEnv, setup: Setup, score_by: str) -> None:
    """Look for the figure in a first frame, and then in a whole episode of random actions."""
    name, found = score_by.removeprefix("-"), [*PLAIN, *[RATING] * bool(env.game)]
    for limit in (1, setup.frame_limit):
        if name in found:
            return
        first = Request(2**31, setup=replace(setup, frame_limit=limit), start=Start(0))
        chunk = _play(env, first, setup)
        while not chunk.end:
            chunk = _play(env, Request(2**31), setup)
        found = list(chunk.figures)
    if name not in found:
        near = get_close_matches(name[:100], found, 12, 0)
        raise SettingsError(
            f"--score-by reads {name:.100}, which an episode of {env.env_id} did not give. "
            f"Put it in every episode's info, or use one of: {', '.join(near)}."
        )


def _play(env: LeasedEnv, request: Request, setup: Setup) -> Chunk:
    chunk = Chunk.from_data(env.run("rollout", request.to_data(), setup.pipeline.skip + 1)[0])
    if chunk.end == RAISED:
        env.run("rollout", Request(1).to_data())  # which raises it here
    return chunk
