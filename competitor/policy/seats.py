"""Cuts one player's own policy out of one that plays both sides of a game.

What only the other side sees is constant for this one, so it folds into the first layer's bias.
"""

from dataclasses import replace

import numpy as np

from competitor.policy.ace import Ensemble, Member
from competitor.policy.features import Features
from competitor.policy.network import with_outputs
from competitor.policy.normaliser import Normaliser
from competitor.policy.pipeline import Pipeline
from competitor.policy.spec import Weights
from envfarm.envs.actions import ActionParts
from envfarm.envs.layout import Layout


def has_roles(pipeline: Pipeline) -> bool:
    return bool(pipeline.seats and "leaves" in pipeline.seats[0])


def own_pipeline(pipeline: Pipeline, place: int) -> Pipeline:
    if not (pipeline.seats and has_roles(pipeline)):
        return pipeline
    seat, features = pipeline.seats[place], pipeline.features
    layout = Layout.from_data(seat["leaves"])
    if features:

        def within(indices: np.ndarray) -> list:
            shifted = indices - seat["offset"]
            inside = (shifted >= 0) & (shifted < layout.size)
            return shifted[inside if inside.ndim == 1 else inside.all(1)].tolist()

        names = np.array(features.names)[own_features(pipeline, place)].tolist()
        parts = features.take, features.relative, features.changes, features.heading
        lags = features.lags[own_features(pipeline, place)[len(features.take) :]].tolist()
        take, relative, changes, heading = map(within, parts)
        features = Features(layout.size, names, take, relative, changes, heading, lags)
    own = replace(pipeline, layout=layout, features=features)
    if seat["form"]:
        own = replace(own, scale=ActionParts(seat["form"], joint=False), narrowed=False)
    return replace(own, seats=[{"name": one["name"]} for one in pipeline.seats])


def own_features(pipeline: Pipeline, place: int) -> np.ndarray:
    """Which of them vary for that player."""
    assert pipeline.seats
    seat, features = pipeline.seats[place], pipeline.features
    sources = np.r_[features.take, features.changes] if features else np.arange(pipeline.size)
    size = Layout.from_data(seat["leaves"]).size
    return (sources >= seat["offset"]) & (sources < seat["offset"] + size)


def for_player(pipeline: Pipeline, policy: Ensemble, place: int) -> tuple[Pipeline, Ensemble]:
    if not has_roles(pipeline):
        return pipeline, policy
    own, varies = own_pipeline(pipeline, place), own_features(pipeline, place)
    blank = np.zeros(pipeline.layout.size, np.float32)
    blank[place - 2] = 1
    window, rows = pipeline.sight().push(blank), np.tile(varies, pipeline.window)
    used = np.arange(pipeline.scale.size) < own.scale.size

    def cut(member: Member) -> Member:
        seen = member.see(window)
        actor = with_outputs(_folded(member.actor, rows, seen), lambda a: a[..., used].copy())
        critic = member.critic
        if critic:  # the values that only the other side reads count as 0
            critic = _folded(critic, np.r_[rows, used], np.r_[seen, 0 * used])
        normaliser = Normaliser(*(part[varies] for part in member.normaliser))
        return Member(normaliser, actor, critic, member.step, choice=member.choice)

    return own, Ensemble([cut(member) for member in policy.members], policy.vote)


def _folded(weights: Weights, kept: np.ndarray, inputs: np.ndarray) -> Weights:
    first = weights["weight0"]
    bias = weights["bias0"] + inputs[None, None, ~kept] @ first[:, ~kept]
    spec = replace(weights.spec, sizes=(int(kept.sum()), *weights.spec.sizes[1:]))
    changed = {"weight0": first[:, kept], "bias0": bias}
    arrays = {**weights, **{n: np.ascontiguousarray(a, np.float32) for n, a in changed.items()}}
    return Weights(spec, arrays)
