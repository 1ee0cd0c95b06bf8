"""Small simulators with the habits of those in competitions."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Walker(gymnasium.Env):
    """A nested state of plain lists and no matching space, as OpenSim's. Odd seeds fall."""

    action_space = Box(0, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame, self.falls, self.doomed = 0, bool(seed and seed % 2), seed == 13
        return self.observe(), {}

    def observe(self):
        self.goal = self.np_random.random(2)
        return {
            "misc": {"time": self.frame / 10, "label": "left"},
            "body_pos": {"pelvis": self.goal.tolist()},
            "muscles": {7: np.float32([self.goal.sum()])},
        }

    def step(self, action):
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is outside {self.action_space}")
        if self.doomed:
            raise RuntimeError("the integrator gave up")
        self.frame += 1
        real = 1 - float(np.abs(action - self.goal).mean())
        fell = self.falls and self.frame == 4
        return self.observe(), real + 100, fell, self.frame == 7, {"real_reward": real}


class Elbow(gymnasium.Env):
    """The shapes of MyoChallenge's elbow. It pays for negative actions, which that grader clips."""

    observation_space = Box(-np.inf, np.inf, (9,), np.float32)
    action_space = Box(-1, 1, (6,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.standard_normal(9, np.float32), {}

    def step(self, action):
        return self.reset()[0], -float(np.minimum(action, 0).sum()), False, False, {}


gymnasium.register("Elbow-v0", Elbow, max_episode_steps=5)
