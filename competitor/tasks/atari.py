"""Atari games under the standard preprocessing, which is all Gymnasium's own."""

import json
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium

from envfarm.errors import EnvfarmError

PACKAGES = "ale-py opencv-python-headless"
SKIP = 4
MOST_FRAMES = 108_000  # half an hour


def games() -> dict[str, str]:
    """Each id's ROM, without importing the emulator. Without it, Pong's says what to install."""
    roms = ["pong"]
    if (spec := find_spec("ale_py")) and spec.origin:
        with suppress(OSError, ValueError):
            listed = json.loads((Path(spec.origin).parent / "roms" / "md5.json").read_text())
            roms = [Path(name).stem for name in listed]
    return {f"Atari/{rom.title().replace('_', '')}-v0": rom for rom in roms}


def make(game: str, sticky: float = 0.0, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
    """`sticky` is the chance that a frame repeats the last action."""
    try:
        import cv2  # noqa: F401
        from ale_py import ALEInterface, LoggerMode
        from ale_py.env import AtariEnv
    except ImportError:
        raise EnvfarmError(f"Atari games need packages: pip install {PACKAGES}") from None
    ALEInterface.setLoggerMode(LoggerMode.Error)
    mode: Any = render_mode
    env: gymnasium.Env[Any, Any] = AtariEnv(
        game,
        obs_type="grayscale",  # which the wrapper does not read, and is the quickest to make
        frameskip=1,
        repeat_action_probability=sticky,
        max_num_frames_per_episode=MOST_FRAMES,
        render_mode=mode,
    )
    env.metadata = {**env.metadata, "render_fps": 60 / SKIP}
    env = gymnasium.wrappers.AtariPreprocessing(env, frame_skip=SKIP)
    return gymnasium.wrappers.ClipReward(_TrueScore(env), -1, 1)


class _TrueScore(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {**info, "real_reward": reward}
