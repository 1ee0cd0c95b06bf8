"""What a new run's settings come to on its env: the pipeline, and the mirror if it has one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from competitor.config.settings import Config
from competitor.design.combinations import refuse_impossible
from competitor.design.probing import find_symmetry
from competitor.design.selection import select
from competitor.memory.symmetry import Symmetry
from competitor.policy.pipeline import Pipeline
from competitor.rollout.fit import check_fit, names_of, pipeline_for, pixels_for
from competitor.rollout.program import RAISED, VERSION, Start
from envfarm.client.lease import LeasedEnv
from envfarm.envs.layout import Layout
from envfarm.envs.spaces import layout_of
from envfarm.envs.views import task_count


class Design(NamedTuple):
    pipeline: Pipeline
    names: list[str]  # of the features that the networks see
    symmetry: Symmetry | None


def design(env: LeasedEnv, config: Config, inherited: Pipeline | None = None) -> Design:
    s = config.run
    if pipeline := inherited:
        if s.algo == "distral":  # whose tasks may be new
            pipeline = _with_tasks_of(env, pipeline)
        check_fit(pipeline, env.example_observation, env.action_space)
    else:
        pipeline = pipeline_for(env, s.action_repeat, s.window_length, s.action_range)
        if s.pixels:
            pixels = pixels_for(env, s.pixels, s.grey, s.pixel_differences)
            pipeline = replace(pipeline, pixels=pixels)
        else:
            pipeline = replace(pipeline, features=select(names_of(env, pipeline.layout), s))
    refuse_impossible(config, env, pipeline)
    own = pipeline.features or pipeline.pixels
    names = pipeline.names if own else names_of(env, pipeline.layout)
    return Design(pipeline, names, find_symmetry(env, pipeline, names, s) if s.mirror else None)


def _with_tasks_of(env: LeasedEnv, pipeline: Pipeline) -> Pipeline:
    theirs = layout_of(env.observation_space, env.example_observation)
    if not task_count(theirs):
        return pipeline
    return replace(pipeline, layout=Layout([*pipeline.layout.leaves[:-1], theirs.leaves[-1]]))


def try_rewards(env: LeasedEnv, pipeline: Pipeline, methods: Mapping[str, Any]) -> None:
    """Play one step with this `shaping` or `hindsight`, so that a mistake in it shows at once."""
    setup = {"version": VERSION, "stages": pipeline.to_data(), "frame_limit": None, **methods}
    step = {"steps": 1, "record": False}
    chunk = env.run("rollout", setup | step | {"start": vars(Start(0))}, pipeline.skip + 1)
    if chunk["end"] == RAISED:
        env.run("rollout", step)  # which raises it here
