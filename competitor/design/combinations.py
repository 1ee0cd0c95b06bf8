"""What an env suggests of the settings, and which settings cannot work together or on it."""

from collections.abc import Collection
from typing import Any

from gymnasium.spaces import Box, Discrete

from competitor.config.settings import Config
from competitor.errors import SettingsError
from competitor.learners.settings import ReplaySettings
from competitor.policy.pipeline import Pipeline
from competitor.rollout.fit import picture_shape
from competitor.rollout.hindsight import Goals
from competitor.settings import flag
from envfarm.client.lease import LeasedEnv
from envfarm.envs.views import task_count

USUAL_SIDE = 84
_LEAST_PICTURE = 16  # along each side; a smaller array of bytes is more likely a map of codes


def suggestions(env: LeasedEnv) -> dict[str, Any]:
    found: dict[str, Any] = {"algo": "dqn" if isinstance(env.action_space, Discrete) else "ddpg"}
    if (shape := picture_shape(env.example_observation)) and min(shape[:2]) >= _LEAST_PICTURE:
        found["pixels"] = min(max(shape[:2]), USUAL_SIDE)
    return found


def refuse_idle(config: Config, given: Collection[str], with_memory: bool) -> None:
    """Settings that were `given`, but that others leave without effect."""
    values = config.values()
    if with_memory and not isinstance(config.learner, ReplaySettings):
        raise SettingsError(f"--algo {config.run.algo} replays nothing. Leave --init-memory out.")
    for name, idle, when in (
        ("normaliser_steps", values["pixels"], "on pictures"),
        ("hindsight_goals", not config.hindsight, "without --hindsight"),
        ("recency", values.get("priority"), "with --priority"),
        ("priority_correction", not values.get("priority"), "without --priority"),
        ("tau", values.get("target_interval"), "unless --target-interval is none"),
    ):
        if name in given and idle and values[name]:
            raise SettingsError(f"{flag(name)} has no effect {when}. Leave it out.")


def refuse_impossible(config: Config, env: LeasedEnv, pipeline: Pipeline) -> None:
    s, learner = config.run, config.learner
    continuous = isinstance(env.action_space, Box)
    pixels, features, hindsight = pipeline.pixels, pipeline.features, config.hindsight
    shaped = any(c.shape or c.shaper for c in (config.at(i).run for i in range(len(s.stage) + 1)))
    skips = any(config.at(i).run.action_repeat > 1 for i in range(len(s.stage) + 1))
    longest = s.max_episode_length or env.time_limit
    n_step = learner.n_step if isinstance(learner, ReplaySettings) else 1
    # Each is: whether it holds, what cannot work and why, and the fix.
    rules = (
        (
            config.algorithm.chooses and continuous,
            f"--algo {s.algo} needs discrete actions, but {env.env_id} has continuous ones.",
            "Use --algo ddpg.",
        ),
        (
            s.algo == "distral" and (not task_count(pipeline.layout) or features),
            "--algo distral needs several tasks, and the whole of their observation.",
            "Give them as --env-arg 'task_args=[{...}, {...}]', and choose no features.",
        ),
        (
            s.mirror and (pixels or not continuous),
            "--mirror swaps named features and continuous actions, which this env lacks.",
            "Leave it out.",
        ),
        (
            s.action_range and not continuous,
            "--action-range narrows continuous actions, but these are discrete.",
            "Leave it out.",
        ),
        (
            pixels and (s.keep or s.drop or s.relative or s.differences),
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
