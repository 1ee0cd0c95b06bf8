"""A simulator with every bad habit at once, on the old Gym API. The best return is 0."""

import os
import random
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
from toys import Target  # a neighbour, found only because it lies beside this file

print("untidy simulator, imported with", sys.argv[1:], Target)


class Untidy:
    observation_space = gymnasium.spaces.Box(0, 0, (41,))  # a lie
    action_space = SimpleNamespace(low=np.zeros((1, 2)), high=np.full((1, 2), 4.0), shape=(1, 2))

    def __init__(self, frames, label="run"):
        self.frames = frames
        self.state = {"label": label, "contact": None, "body": {"goal": [0.0], "far": 1e4}}

    def reset(self):
        self.frame = 0
        return self.observe()

    def observe(self):
        self.goal = random.uniform(1, 3)
        self.state["body"]["goal"][0] = 1000 * self.goal
        self.state["ragged"] = [[1, 2], [True]]
        return self.state

    def step(self, action):
        print("stepping")
        os.write(2, b"warning from C\n")
        reward = -100 * np.abs(action - self.goal).mean(keepdims=True)
        action *= 0
        self.frame += 1
        done = int(self.frame == self.frames)
        return [self.observe(), reward, done, {"TimeLimit.truncated": done, "self": self}]

    def render(self, mode="human"):
        return np.full((15, 21, 3), 20 * self.frame, np.uint8) if mode == "rgb_array" else None


gymnasium.register("Untidy-v0", Untidy, kwargs={"frames": 5})
