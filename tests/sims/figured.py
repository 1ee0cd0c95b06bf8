"""Simulators whose infos hold figures that can be worked out by hand."""

import numpy as np
from toys import Leaky


class Figured(Leaky):
    """The reward pulls the action to the goal, and `push` shows the action itself."""

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        info = {
            "frame": self.frame,
            "push": np.float32(action[0]),
            "parts": {"miss": np.array([reward]), "Deep, down": {"one": True}},
            "words": "no figure",
            "row": np.zeros(3),
            "wild": np.inf,
        }
        if self.frame == 10:
            info["is_success"] = reward > -0.1
        return observation, reward, terminated, truncated, info


class Cliff(Leaky):
    """Odd seeds fall at frame 30, after `tilt` has run away from frame 27. Even ones last 40."""

    observation_names = ("calm", "<b>tilt</b>")

    def __init__(self, render_mode=None, drifts=False):
        super().__init__(render_mode=render_mode, low=(-1, -1), high=(1, 1))
        self.drifts = drifts

    def reset(self, *, seed=None, options=None):
        self.falls = bool(seed and seed % 2)
        return super().reset(seed=seed)

    def step(self, action):
        self.frame += 1
        observation = self.draw() + self.drifts * np.random.default_rng().random()
        if self.falls and self.frame >= 27:
            observation[1] = self.frame - 25
        info = {"reward_alive": 1.0}
        return observation, 1.0, self.falls and self.frame == 30, self.frame == 40, info

    def render(self):
        return np.full((16, 24, 3), self.frame * 6, np.uint8)


class Fleeting(Leaky):
    """Seeds 1 and 2 are solved at frame 3, and only seed 2 is still so at the end."""

    def __init__(self, verdict="solved", **others):
        super().__init__(**others)
        self.verdict = verdict

    def reset(self, *, seed=None, options=None):
        self.solved_at = {1: [3], 2: [3, 10]}.get(seed, [])
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(action)[:4], {self.verdict: self.frame in self.solved_at}
