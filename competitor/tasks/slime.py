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
TOUCH = 0.11  # a bounce leaves the ball within 0.1 of the body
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
    """In PettingZoo's Parallel API. Each sees the court as if from the right.

    For shaping, `info` has `returned`, 1 when a ball that the player has touched crosses the net,
    and `missed_by`, how far from the player a ball lands on its side, in the observation's units.
    """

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
        self._toucher = ""
        return self._observe(), {}

    def step(self, actions: dict[str, Any]) -> Any:
        for name, body in self._bodies.items():
            body.setAction(actions[name])
        ball = self._game.ball  # which a point replaces
        side = ball.x > 0
        point = self._game.step()
        infos = {name: {"returned": 0, "missed_by": 0.0} for name in self._bodies}
        near = "right" if ball.x > 0 else "left"
        body = self._bodies[near]
        if point:
            infos[near]["missed_by"], self._toucher = abs(ball.x - body.x) / 10, ""
        elif side != (ball.x > 0):
            if self._toucher not in ("", near):
                infos[self._toucher]["returned"] = 1
            self._toucher = ""
        elif ball.getDist2(body) < (ball.r + body.r + TOUCH) ** 2:
            self._toucher = near
        self._frames += 1
        over = any(body.life <= 0 for body in self._bodies.values())
        flags = (dict.fromkeys(self._bodies, flag) for flag in (over, self._frames >= FRAMES))
        return self._observe(), {"right": point, "left": -point}, *flags, infos

    def _observe(self) -> dict[str, np.ndarray]:
        return {name: body.getObservation() for name, body in self._bodies.items()}

    def render(self) -> np.ndarray:
        self._slime.PIXEL_MODE = True  # in which it draws with OpenCV, and needs no screen
        cv2 = self._slime.cv2
        return cv2.resize(self._game.display(None), PICTURE, interpolation=cv2.INTER_AREA)
