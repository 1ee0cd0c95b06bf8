"""What a run can go on with, but its user should know."""

from collections.abc import Collection, Iterator

import numpy as np
from gymnasium.spaces import Box

from competitor.config.config import Config
from competitor.policy.pipeline import Pipeline
from competitor.rollout.fit import names_of
from competitor.settings import flag
from envfarm.client.lease import LeasedEnv
from envfarm.envs.spaces import unbounded

_COARSE = 1e5  # a value from which float32 loses about a hundredth


def about_env(env: LeasedEnv, config: Config, pipeline: Pipeline) -> Iterator[str]:
    if env.normalisers:
        yield (
            f"{env.normalisers[0]} keeps running statistics in each simulator, and no agent stores "
            "them, so scores will differ outside training. Take it out: a run brings observations "
            "(--normaliser-steps) and rewards to unit size itself."
        )
    space, scale = env.action_space, pipeline.scale
    bounded = env.action_bounds or config.run.action_range
    loose = ", ".join(unbounded(space))
    if loose and not isinstance(space, Box):
        yield (
            f"The env gives no bounds for its {loose:.300}, so the run assumes -1 to 1, or 2 from "
            "the one bound that is given. Give them in the env or in a --wrapper."
        )
    elif loose and not bounded:
        yield (
            f"The env gives no bounds for its actions, so the run assumes {scale.low.min():g} to "
            f"{scale.high.max():g}. Give them with --action-range=LOW,HIGH."
        )
    if not pipeline.pixels and (unread := pipeline.layout.unread(env.example_observation)):
        yield (
            f"The agent does not see {', '.join(unread[:5]):.300}, since only numbers become "
            "features. If that matters, turn it into numbers in the env or in a --wrapper."
        )
    flat = np.abs(pipeline.layout.flatten(env.example_observation))
    if len(coarse := np.flatnonzero(np.isfinite(flat) & (flat > _COARSE))):
        names = names_of(env, pipeline.layout)
        yield (
            f"Features are kept as float32, which loses changes of under "
            f"{np.spacing(flat[coarse].max()):.2g} in {', '.join(names[i] for i in coarse[:5])}. "
            "If those matter, subtract the large offset in the env or in a --wrapper."
        )


def against_herds(config: Config, game: bool) -> str:
    """Why a worker must play one env at a time, if it must."""
    reasons = {
        "in a game": game,
        "with --hindsight": config.hindsight,
        "with --reproducible": config.run.reproducible,
        "with several --heads": config.run.heads > 1,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def about_herds(env: LeasedEnv, config: Config) -> Iterator[str]:
    copies = config.run.envs_per_worker
    if env.batch and copies > 1:
        yield f"--envs-per-worker has no effect on a vector env, which has {env.batch} of its own."
    if (env.batch or copies) > 1 and (reason := against_herds(config, bool(env.game))):
        yield f"Each worker plays one env at a time {reason}."


def about_settings(config: Config, given: Collection[str], on_farms: bool) -> Iterator[str]:
    """Those that were `given`, and have no effect."""
    s = config.run
    for names, idle, when in (
        ("mirror_pairs mirror_flip", not s.mirror, "without --mirror"),
        ("fused", config.own.get("fused") and s.device != "cpu", "on a GPU"),
        ("vote", s.ace < 2 and s.heads == 1, "with one actor"),
        (
            "film target_reward score_by check",
            not s.validate_episodes,
            "with --validate-episodes 0",
        ),
        ("noise_correlation parameter_noise_share", not s.noise, "with --noise 0"),
        ("noise target_noise", config.own.get("deviation"), "on an actor with a --deviation"),
        ("run_ahead", s.reproducible, "with --reproducible"),
        (f"step_timeout {' '.join(s.recycling)}", on_farms, "on farms, which have their own"),
    ):
        for name in names.split():
            if idle and name in given and config.values()[name]:
                yield f"{flag(name)} has no effect {when}."
