"""Slime Volleyball, from the package slimevolleygym, as a game of two players."""

import io
from contextlib import redirect_stderr
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from envfarm.envs.scripted import Act
from envfarm.errors import EnvfarmError

PACKAGES = "slimevolleygym opencv-python-headless"
FRAMES = 3000
PICTURE = 600, 250


def _package() -> Any:
    try:
        with redirect_stderr(io.StringIO()), np.printoptions():  # old Gym's notice; its own options
            from slimevolleygym import slimevolley
    except ImportError:
        raise EnvfarmError(f"SlimeVolley needs packages: pip install {PACKAGES}") from None
    return slimevolley


def _built_in(env: Any, player: str) -> Act:
    return _package().BaselinePolicy().predict


class SlimeVolley:
    """In PettingZoo's Parallel API. Each sees the court as if from the right."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 30, "symmetric": True}
    possible_agents = ("right", "left")
    scripted_players: ClassVar = {"built-in": _built_in}
    observation_names = tuple(
        f"{body}{axis}"
        for body in ("own", "ball", "opponent")
        for axis in ("_pos.x", "_pos.y", "_vel.x", "_vel.y")
    )

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode == "human":
            raise EnvfarmError("SlimeVolley opens no window. Film it with --video.")
        self.render_mode, self._slime = render_mode, _package()
        self._rng = np.random.default_rng()

    def observation_space(self, player: str) -> Box:
        return Box(-np.inf, np.inf, (12,), np.float64)

    def action_space(self, player: str) -> MultiBinary:
        """Forward, backward and jump."""
        return MultiBinary(3)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._game, self._frames = self._slime.Game(self._rng), 0
        self._bodies = {"right": self._game.agent_right, "left": self._game.agent_left}
        return self._observe(), {}

    def step(self, actions: dict[str, Any]) -> Any:
        for name, body in self._bodies.items():
            body.setAction(actions[name])
        point = self._game.step()
        self._frames += 1
        over = any(body.life <= 0 for body in self._bodies.values())
        flags = (dict.fromkeys(self._bodies, flag) for flag in (over, self._frames >= FRAMES))
        return self._observe(), {"right": point, "left": -point}, *flags, {}

    def _observe(self) -> dict[str, np.ndarray]:
        return {name: body.getObservation() for name, body in self._bodies.items()}

    def render(self) -> np.ndarray:
        self._slime.PIXEL_MODE = True  # in which it draws with OpenCV, and needs no screen
        cv2 = self._slime.cv2
        return cv2.resize(self._game.display(None), PICTURE, interpolation=cv2.INTER_AREA)
