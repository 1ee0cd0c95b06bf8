"""What a new run's settings come to on its env: the pipeline, and the mirror if it has one."""

from dataclasses import replace
from typing import NamedTuple

from competitor.methods.probing import find_symmetry
from competitor.methods.selection import select
from competitor.methods.symmetry import Symmetry
from competitor.policy.pipeline import Pipeline
from competitor.tasks.fit import check_fit, names_of, pipeline_for
from competitor.training.settings import RunSettings
from envfarm.lease import LeasedEnv


class Design(NamedTuple):
    pipeline: Pipeline
    names: list[str]  # of the features that the networks see
    symmetry: Symmetry | None


def design(env: LeasedEnv, s: RunSettings, inherited: Pipeline | None = None) -> Design:
    if pipeline := inherited:
        check_fit(pipeline, env.example_observation, env.action_space)
    else:
        pipeline = pipeline_for(env, s.action_repeat, s.window_length, s.action_range)
        pipeline = replace(pipeline, features=select(names_of(env, pipeline.layout), s))
    names = pipeline.names if pipeline.features else names_of(env, pipeline.layout)
    return Design(pipeline, names, find_symmetry(env, pipeline, names, s) if s.mirror else None)
