"""Asks the simulator which features change sign in a mirror, and whether the mirror is true.

No start need be symmetric, so long as starts are on average. Then the mean course under mirrored
actions is the mirror of the mean course under the actions themselves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from competitor.config.settings import RunSettings
from competitor.design.groups import action_names
from competitor.errors import SettingsError
from competitor.memory.symmetry import Symmetry, partners
from competitor.policy.pipeline import Pipeline
from competitor.rollout.patterns import matching
from envfarm.client.lease import LeasedEnv
from envfarm.envs.actions import ActionScale
from envfarm.envs.fast import FastEnv

PUSHES, SEEDS, FRAMES = 6, 6, 10  # held actions, starts for each, and the length of each try
CHANCE = 8.0  # how many times the variance that starts explain a true mirror may be off by
SLACK = 0.1  # and further, as a share of a feature's spread, for the integrator's error


def find_symmetry(
    env: LeasedEnv, pipeline: Pipeline, names: Sequence[str], s: RunSettings
) -> Symmetry:
    scale = pipeline.scale
    assert isinstance(scale, ActionScale)
    actions = action_names(env.action_names, scale.low.size)
    outputs = scale.spread(np.arange(scale.size))  # that drive them
    firsts = np.unique(outputs, return_index=True)[1]  # a group goes by its first action
    feature_partners = _all_partners(names, range(len(names)), s)
    action_partners = outputs[_all_partners(actions, firsts, s)]
    action_signs = np.ones(scale.size, np.float32)
    odd: list[int] = []  # the features that it names
    for pattern in s.mirror_flip:
        try:
            flipped = outputs[matching("--mirror-flip", pattern, actions, "action or feature")]
        except SettingsError as error:
            try:
                odd += matching("--mirror-flip", pattern, names)
            except SettingsError:
                raise error from None
        else:
            action_signs[flipped] = action_signs[action_partners[flipped]] = -1
    if (action_partners == np.arange(scale.size)).all() and (action_signs > 0).all():
        raise SettingsError(
            f"--mirror finds no left and right among the actions ({', '.join(actions[:4])}). Give "
            "the env `action_names`, or use --mirror-pairs or --mirror-flip."
        )
    if (action_partners[action_partners] != np.arange(scale.size)).any():
        raise SettingsError("--mirror needs each --group to be alike on both sides. Make them so.")
    pushes = np.random.default_rng(0).uniform(-1, 1, (PUSHES, scale.size)).astype(np.float32)
    plain = _courses(env, pipeline, pushes)
    mirrored = _courses(env, pipeline, pushes[:, action_partners] * action_signs)
    columns = np.append(feature_partners, len(names))  # the reward is its own partner
    signs, wrong = _judge(plain[..., columns], mirrored, columns, odd)
    if wrong.any():
        labels = np.array([*names, "the reward"])[wrong]
        raise SettingsError(
            f"The simulator is not symmetric in {', '.join(labels[:6])}"
            f"{f' and {len(labels) - 6} more' if len(labels) > 6 else ''}. If an action changes "
            "sign in a mirror, name it with --mirror-flip. Or else --drop those features."
        )
    parts = feature_partners, signs[:-1], action_partners, action_signs
    return Symmetry(*(part.astype(int).tolist() for part in parts))


def _all_partners(names: Sequence[str], places: Any, s: RunSettings) -> np.ndarray:
    found = partners(names, s.mirror_pairs)
    if lonely := [names[i] for i in places if found[i] is None]:
        raise SettingsError(
            f"--mirror finds nothing on the other side for {', '.join(lonely[:6])}. Name the "
            "sides with --mirror-pairs. A body that is not symmetric cannot be mirrored."
        )
    return np.array([found[i] for i in places])


def _courses(env: LeasedEnv, pipeline: Pipeline, pushes: np.ndarray) -> np.ndarray:
    """[pushes, seeds, frames, features and reward]. An episode that ends keeps its last row."""
    fast = FastEnv(env, 1, pipeline.layout)
    assert isinstance(pipeline.scale, ActionScale)
    fast.scale = pipeline.scale
    courses = np.zeros((len(pushes), SEEDS, FRAMES, pipeline.size + 1))
    for push, seed in np.ndindex(courses.shape[:2]):
        sight = pipeline.sight()
        sight.push(fast.reset(seed=seed)[0])
        for frame in range(FRAMES):
            flat, reward, terminated, truncated, _ = fast.step(pushes[push])
            courses[push, seed, frame:] = *sight.push(flat)[-1], reward
            if terminated or truncated:
                break
    return courses


def _judge(
    swapped: np.ndarray, mirrored: np.ndarray, columns: np.ndarray, odd: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """For each column the sign that fits better (-1 if `odd`), and whether even that fits badly."""
    errors = _misses(swapped, mirrored)
    # Starts may lie further apart than actions move a feature, so signs go by what those do too.
    common = (swapped[..., columns] + mirrored).mean(0) / 2  # what a start brings under any action
    moves = _misses(swapped - common[..., columns], mirrored - common)
    noise = (swapped.var(1, ddof=1) + mirrored.var(1, ddof=1)).mean((0, 1)) / SEEDS
    rounding = 1e-6 * (1 + np.abs(mirrored).max((0, 1, 2)))
    allowed = CHANCE * noise + np.square(SLACK * mirrored.std((0, 1, 2)) + rounding)
    # Partners share a sign, and it stays positive unless the other is clearly better.
    signs = np.ones(len(columns), int)
    for misses in (errors, moves):  # the movement has the last word
        same, opposite = (misses[sign] + misses[sign][columns] for sign in (1, -1))
        signs[2 * opposite + rounding**2 < same] = -1
        signs[2 * same + rounding**2 < opposite] = 1
    signs[odd] = signs[columns[odd]] = -1
    signs[-1] = 1
    return signs, ~(np.where(signs > 0, errors[1], errors[-1]) <= allowed)


def _misses(swapped: np.ndarray, mirrored: np.ndarray) -> dict[int, np.ndarray]:
    """Under each sign, the mean squared gap between the mean courses."""
    return {s: np.square(s * swapped.mean(1) - mirrored.mean(1)).mean((0, 1)) for s in (1, -1)}
