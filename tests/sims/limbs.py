"""A toy with a left and a right, whose observation is nested as OpenSim's is."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


def halved(observation, action, reward, terminated, info):
    return reward / 2


class Limbs:
    """Each action moves one hand up. The reward is best with both `level` above the pelvis."""

    action_space = Box(-1, 1, (2,))
    action_names = ("lift_l", "lift_r")
    shapers = {"halved": halved}  # noqa: RUF012
    spec = gymnasium.envs.registration.EnvSpec("Limbs-v0", max_episode_steps=8)

    def __init__(self, level=0.5, limp=1.0):
        self.level, self.gains = level, np.array([0.5, 0.5 * limp])

    def reset(self, seed=None):
        rng = np.random.default_rng(seed)
        self.x, self.hands = 100.0, rng.uniform(-0.3, 0.3, 2)
        return self.observe()

    def observe(self):
        left, right = self.hands
        places = {
            "pelvis": [self.x, 1],
            "hand_l": [self.x, 1 + left],
            "hand_r": [self.x, 1 + right],
        }
        return {"body_pos": places, "tilt": left - right, "clock": self.x - 100}

    def step(self, action):
        self.x += 1
        self.hands = self.hands + self.gains * action
        reward = -float(np.abs(self.hands - self.level).sum())
        return self.observe(), reward, False, {"cost": {"effort": np.abs(action).sum()}}


class Cart:
    """Its starts lie much further apart than a few frames can move it."""

    action_space = gymnasium.spaces.Box(0, 1, (2,))
    action_names = ("push_left", "push_right")

    def reset(self, seed=None):
        self.place, self.speed = np.random.default_rng(seed).uniform(-2, 2), 0.0
        return {"place": self.place, "speed": self.speed}

    def step(self, action):
        self.speed += 0.1 * (action[1] - action[0] - self.speed)
        self.place += 0.1 * self.speed
        return {"place": self.place, "speed": self.speed}, -abs(self.place), False, {}
