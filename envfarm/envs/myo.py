"""What MuJoCo's envs need from us: no log file, and for MyoSuite's, names for their values."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

# By MuJoCo's kind of joint, free and then ball: the parts of its position, and of its velocity
_POSITIONS = (("x", "y", "z", "qw", "qx", "qy", "qz"), ("qw", "qx", "qy", "qz"))
_VELOCITIES = (("x", "y", "z", "rx", "ry", "rz"), ("rx", "ry", "rz"))
_OF_MUSCLES = ("act", "muscle_length", "muscle_velocity", "muscle_force")


def keep_no_log() -> None:
    """Left alone, MuJoCo adds each warning to MUJOCO_LOG.TXT in the working folder."""
    if (mujoco := sys.modules.get("mujoco")) and not mujoco.get_mju_user_warning():
        mujoco.set_mju_user_warning(lambda text: print(f"MuJoCo: {text}", file=sys.stderr))


def is_myo(env: Any) -> bool:
    ours = any(kind.__module__.startswith("myosuite.") for kind in type(env).__mro__)
    return ours and all(hasattr(env, name) for name in ("model", "obs_keys", "get_obs_dict"))


def names(env: Any) -> dict[str, list[str]]:
    """Call it after a reset. Values with no name in the model are numbered within their key."""
    model = env.model
    actuators = [model.actuator(i).name or str(i) for i in range(model.nu)]
    values = env.get_obs_dict(model, env.data)
    features = []
    for key in (key for key in env.obs_keys if key in values):
        size = np.size(values[key])
        if len(parts := _parts(env, key, size, actuators)) == size:
            features += [f"{key}.{part}" for part in parts]
        else:
            features += [f"{key}[{i}]" for i in range(size)] if size > 1 else [key]
    fits = env.action_space.shape == (model.nu,)
    return {"observation_names": features, "action_names": actuators if fits else []}


def _parts(env: Any, key: str, size: int, actuators: list[str]) -> list[str]:
    model = env.model
    if key in _OF_MUSCLES:
        active = [name for i, name in enumerate(actuators) if model.actuator_actnum[i]]
        return active if size == len(active) else actuators
    if key in ("qpos", "pose_err", "qpos_without_xy", "hand_qpos"):
        joints = coordinates(model, range(model.njnt))[0]
        return {"qpos_without_xy": joints[2:], "hand_qpos": joints[:size]}.get(key, joints)
    if key in ("qvel", "hand_qvel"):
        return coordinates(model, range(model.njnt))[1][: size if key == "hand_qvel" else None]
    if key in ("tip_pos", "target_pos", "reach_err"):
        sites = [model.site(site).name for site in getattr(env, "tip_sids", ())]
        return [f"{site}.{axis}" for site in sites for axis in "xyz"]
    feet = ["talus_l", "talus_r"]
    places = [f"{foot}.{axis}" for foot in feet for axis in "xyz"]
    return {"feet_heights": feet, "feet_rel_positions": places}.get(key, [])


def coordinates(model: Any, joints: Iterable[int]) -> tuple[list[str], list[str]]:
    """The names of these joints' positions, and of their velocities."""
    positions: list[str] = []
    velocities: list[str] = []
    for i in joints:
        name, kind = model.joint(i).name or str(i), model.jnt_type[i]
        for found, parts in ((positions, _POSITIONS), (velocities, _VELOCITIES)):
            found += [f"{name}.{part}" for part in parts[kind]] if kind < len(parts) else [name]
    return positions, velocities
