"""What an env suggests of the settings, and which settings cannot work together or on it."""

import math
from collections.abc import Collection
from typing import Any

from gymnasium.spaces import Box, Discrete

from competitor.config.config import Config
from competitor.config.settings import RunSettings
from competitor.design.pictures import picture_of
from competitor.errors import SettingsError
from competitor.figures import RATING
from competitor.learners import registry
from competitor.learners.algorithm import Situation
from competitor.memory.settings import DrawSettings
from competitor.policy.pipeline import Pipeline
from competitor.policy.seats import has_roles
from competitor.rollout.hindsight import Goals
from competitor.settings import flag
from competitor.tasks.presets import above_traps, preset
from envfarm.client.lease import LeasedEnv
from envfarm.envs.actions import MOST_COMBINATIONS, ActionParts
from envfarm.envs.simulator import frame_rate
from envfarm.envs.spaces import action_form, action_trouble
from envfarm.envs.views import task_count

USUAL_SIDE = 84
FEW_COMBINATIONS = 64  # of several choices, which a learner that scores each does best on
_LEAST_PICTURE = 16  # along each side; a smaller array of bytes is more likely a map of codes


def combinations(space: Any) -> int:
    """How many different actions there are, or 0 if a part is not a choice."""
    parts = None if action_trouble(space) else ActionParts(action_form(space), joint=False)
    return math.prod(piece.size for piece in parts.pieces) if parts and parts.discrete else 0


def first_algorithm(chooses: bool) -> str:
    return next(name for name, one in registry.built_in().items() if one.chooses == chooses)


def suggestions(
    env_id: str, env: LeasedEnv, s: RunSettings, given: Collection[str], workers: int = 0
) -> dict[str, Any]:
    """The env's preset, over all else but a learner's choice of frame skip.

    `s` holds what was `given`, over that preset. `workers` are those on farms.
    """
    space, own = env.action_space, _preset_for(env_id, env)
    few = isinstance(space, Discrete) or 0 < combinations(space) <= FEW_COMBINATIONS
    found: dict[str, Any] = {"algo": first_algorithm(chooses=few)}
    if env.game:
        found["score_by"] = RATING
    picture = picture_of(env.example_observation)
    if picture and min(picture.source[:2]) >= _LEAST_PICTURE:
        found["pixels"] = min(max(picture.source[:2]), USUAL_SIDE)
    elif isinstance(space, Box) and not s.pixels:
        decisions = (s.max_episode_length or env.time_limit or 0) / s.action_repeat
        finer = max(own.get("action_repeat", 1) / s.action_repeat, 1)
        situation = Situation(
            math.prod(space.shape), decisions, s.steps, given, workers, finer, frame_rate(env)
        )
        for name, algorithm in registry.built_in().items():
            if algorithm.claims and algorithm.claims(situation):
                found["algo"] = name
        chosen = registry.find(s.algo if "algo" in given else found["algo"])
        found |= chosen.suits(situation) if chosen.suits else {}
    if "action_repeat" in found:
        own.pop("action_repeat", None)
    return found | own


def _preset_for(env_id: str, env: LeasedEnv) -> dict[str, Any]:
    """A preset's groups name the env's own actions, which a wrapper may have replaced."""
    found, space = preset(env_id), env.action_space
    if not isinstance(space, Box) or math.prod(space.shape) != len(env.action_names):
        found.pop("group", None)
    return found


def against_stalls(env: LeasedEnv) -> dict[str, Any]:
    """A body that stands still gets under half of what is to be had."""
    threshold, body = env.reward_threshold, isinstance(env.action_space, Box)
    if not (body and threshold and threshold > 0):
        return {}
    return {"stuck_below": max(threshold / 2, above_traps(env.env_id))}


def refuse_idle(config: Config, given: Collection[str], with_memory: bool) -> None:
    """Settings that were `given`, but that others leave without effect."""
    values = config.values()
    if with_memory and not isinstance(config.learner, DrawSettings):
        raise SettingsError(f"--algo {config.run.algo} replays nothing. Leave --init-memory out.")
    for name, idle, when in (
        ("normaliser_steps", values["pixels"], "on pictures"),
        ("hindsight_goals", not config.hindsight, "without --hindsight"),
        ("recency", values.get("priority"), "with --priority"),
        ("priority_correction", not values.get("priority"), "without --priority"),
        ("tau", values.get("target_interval"), "unless --target-interval is none"),
    ):
        if name in given and idle and values.get(name):
            raise SettingsError(f"{flag(name)} has no effect {when}. Leave it out.")


def refuse_impossible(config: Config, env: LeasedEnv, pipeline: Pipeline) -> None:
    s, learner = config.run, config.learner
    continuous = isinstance(env.action_space, Box)
    pixels, features, hindsight = pipeline.pixels, pipeline.features, config.hindsight
    shaped = any(stage.shape or stage.shaper for stage in config.stages())
    skips = any(stage.action_repeat > 1 for stage in config.stages())
    chooses, count = config.algorithm.chooses, combinations(env.action_space)
    propose = f"Use --algo {first_algorithm(chooses=False)}."
    longest = s.max_episode_length or env.time_limit
    n_step = learner.n_step if isinstance(learner, DrawSettings) else 1
    # Each is: whether it holds, what cannot work and why, and the fix.
    rules = (
        (
            not env.game and (s.opponent or s.panel),
            f"{env.env_id} is no game of two players.",
            "Leave --opponent and --panel out.",
        ),
        (
            env.game and hindsight,
            "--hindsight cannot say what an opponent would have done about another goal.",
            "Leave it out.",
        ),
        (
            has_roles(pipeline) and pipeline.seats and pipeline.seats[0]["form"] and s.action_range,
            "--action-range cannot narrow the actions of players whose spaces differ.",
            "Leave it out.",
        ),
        (
            chooses and not count,
            f"--algo {s.algo} needs discrete actions, but {env.env_id} has continuous ones, in "
            f"{env.action_space!s:.200}.",
            propose,
        ),
        (
            chooses and count > MOST_COMBINATIONS and isinstance(pipeline.scale, ActionParts),
            f"--algo {s.algo} scores every combination of choices, and {env.action_space!s:.200} "
            f"has over {MOST_COMBINATIONS}.",
            propose,
        ),
        (
            config.algorithm.shares and (not task_count(pipeline.layout) or features),
            f"--algo {s.algo} needs several tasks, and the whole of their observation.",
            "Give them as --env-arg 'task_args=[{...}, {...}]', and choose no features.",
        ),
        (
            s.mirror and (pixels or not continuous),
            "--mirror swaps named features and continuous actions, which this env lacks.",
            "Leave it out.",
        ),
        (
            s.group and (not continuous or has_roles(pipeline)),
            "--group joins the actions of a Box, and in a game only those of a symmetric one.",
            "Leave it out, or in a game train one --player.",
        ),
        (
            s.action_range and not continuous,
            "--action-range narrows the actions of a Box, and these are of another kind.",
            "Leave it out.",
        ),
        (
            pixels and (s.keep or s.drop or s.relative or s.differences or s.heading),
            "A picture has no named features to choose among.",
            "For the change between pictures, use --pixel-differences.",
        ),
        (
            pixels and s.averaging,
            "An average of actors would not fit the newest encoder.",
            "Leave --averaging out.",
        ),
        (
            not pixels and (s.pixel_differences or not s.grey),
            "--no-grey and --pixel-differences need an observation that is a picture.",
            "Leave them out, or add --env-arg observe_screen=true.",
        ),
        (
            s.demonstrations and (hindsight or not isinstance(learner, DrawSettings)),
            "--demonstrations are replayed as they are, which this learner or --hindsight cannot.",
            "Leave one of them out.",
        ),
        (
            hindsight and (n_step > 1 or skips or shaped),
            "--hindsight recomputes the reward of one frame, so no other reward can be part of it.",
            "Use --n-step 1 and --action-repeat 1, and no shaping.",
        ),
        (
            hindsight and task_count(pipeline.layout),
            "--hindsight cannot find the goals within several tasks.",
            "Leave task_args out.",
        ),
        (
            hindsight and (features or s.mirror),
            "--hindsight replaces the goal in the observation as the env gives it.",
            "Choose no features, and leave --mirror out.",
        ),
        (
            hindsight and not (longest and 2 * longest <= s.memory_size),
            "--hindsight stores whole episodes, so the memory must hold two of the longest.",
            "Set --max-episode-length, or raise --memory-size.",
        ),
    )
    if hindsight and not task_count(pipeline.layout):
        Goals(pipeline.layout)
    for holds, cause, fix in rules:
        if holds:
            raise SettingsError(f"{cause} {fix}")
