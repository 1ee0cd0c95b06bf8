"""Settings that belong to a family of simulators. Config files and flags override them."""

import re
from collections.abc import Mapping
from typing import Any

from envfarm import limits
from envfarm.envs import ids

# Muscles of MyoSuite's models that pull alike, on each side
_LEG = (
    *("add* grac", "bflh semi*", "bfsh", "glmax*", "glmed* glmin* piri", "iliacus psoas"),
    *("recfem", "sart tfl", "vas*", "gas*", "soleus", "tibant edl ehl", "tibpost fdl fhl", "per*"),
)
_TRUNK = "IL_* LTp* MF_*", "QL_*", "rect_abd EO* IO*", "Ps_*"


def _sided(groups: tuple[str, ...]) -> list[str]:
    return [" ".join(f"{p}_{side}" for p in text.split()) for side in "rl" for text in groups]


_FULL_BODY = {
    # Its two bodies start facing each other, so only in their own frames are the seats alike.
    "heading": ["qpos.root.q*", "qvel.root.*", "pelvis_vel", "other_pos", "other_vel"],
    "drop": ["qpos.root.x", "qpos.root.y", "qpos.root.qz", "pelvis_pos.x", "pelvis_pos.y"],
}
_PRESETS: dict[str, dict[str, Any]] = {
    # These walkers run at 60 frames a second, more decisions than a short run repays. PyBullet's
    # humanoids need them all to keep their balance.
    r"(Hopper|Walker2D|HalfCheetah|Ant)BulletEnv-v\d+": {"action_repeat": 2},
    # A frame costs as much as dozens of updates, so learning starts early and works harder.
    r"Osim(Run|Prosthetics|Arm)-v0": {"action_repeat": 4, "warmup": 1000, "updates_per_step": 4},
    # MyoChallenge runs an ONNX graph, and keeps no state between steps.
    "myoChallengeChaseTagFBVs-v0": {"stateless": True, **_FULL_BODY},
    "ChaseTagPractice-v0": {
        **_FULL_BODY,
        "action_repeat": 4,
        "group": [*_sided(_LEG + _TRUNK), "*"],
    },
    # Where each of 80 muscles has its own noise, that of those which pull alike cancels out.
    r"myo(Sarc|Fati)?Leg\w*Walk-v0": {"action_repeat": 4, "group": _sided(_LEG)},
    # A muscle takes longer than one of these frames to answer.
    r"myo(Sarc|Fati|Reaf)?(Hand|Leg)\w+-v0": {"action_repeat": 2},
    # The elbow's grader also clips actions to [0, 1], though the env declares [-1, 1].
    "myoElbowPose1D6MRandom-v0": {"stateless": True, "action_range": (0, 1)},
    # Every step costs, so values that start at 0 are hopeful, and that explores the maze.
    "Grid-v0": {"centre_rewards": False, "discount": 0.95},
    # The network of Mnih et al., with the RL Zoo's rates.
    r"Atari/\w+-v0": {
        "window_length": 4,
        "hidden": 512,
        "layers": 1,
        "batch_size": 32,
        "critic_lr": 1e-4,
        "updates_per_step": 0.25,
        "target_interval": 250,
        "warmup": 10_000,
        "recency": 0,
        "epsilon_steps": 100_000,
        "epsilon_end": 0.01,
        "centre_rewards": False,
        "ace": 0,
        "validate_episodes": 2,
    },
}
# Arguments that make a task harder to train on, and are no part of it as it is scored.
_TRAINING_ONLY = {
    r"Osim(Run|Prosthetics)-v0": (
        "push",
        "vary_strength",
        "knee_penalty",
        "chatter_penalty",
        "obstacle_size",
    )
}
# Seconds that a frame may take in scoring. OpenSim can spend minutes on one of a running gait.
_PATIENCE = {r"Osim(Run|Prosthetics)-v0": 1800.0}
# A score that a body stuck in a poor gait stays below. MuJoCo's cheetah earns up to 3,000 on its
# back, and PyBullet's has a gait that levels off just under 2,000.
_ABOVE_TRAPS = {r"HalfCheetah-v\d+": 3600.0, "HalfCheetahBulletEnv-v0": 2100.0}


def _look_up(table: Mapping[str, Any], env_id: str, default: Any) -> Any:
    """The value of the first pattern that the env's name matches."""
    name = ids.split(env_id)[1]
    return next((value for key, value in table.items() if re.fullmatch(key, name)), default)


def preset(env_id: str) -> dict[str, Any]:
    return dict(_look_up(_PRESETS, env_id, {}))


def as_scored(env_id: str, args: Mapping[str, Any]) -> dict[str, Any]:
    """The env's arguments, without those that are only for training."""
    aids = _look_up(_TRAINING_ONLY, env_id, ())
    return {key: value for key, value in args.items() if key not in aids}


def patience(env_id: str) -> float:
    """The step timeout of an agent that has no run to give one."""
    return _look_up(_PATIENCE, env_id, limits.STEP_TIMEOUT)


def above_traps(env_id: str) -> float:
    return _look_up(_ABOVE_TRAPS, env_id, 0.0)
