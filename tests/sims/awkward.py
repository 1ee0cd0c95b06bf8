"""A simulator whose `info`, pictures and bugs are of the kinds that users' are."""

import numpy as np
from gymnasium.spaces import Box


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")


def odd_infos():
    loop, deep = {"fine": 1}, []
    loop["again"] = loop["and again"] = loop
    for _ in range(300):
        deep = [deep]
    return [
        {"object": Unprintable()},
        {"loop": loop},
        {"deep": deep},
        {"text": "\udc80", "\udc81": 1, frozenset(): 2},
        {"long": [0] * 1_100_000},
        {"real_reward": None, "is_success": [[1], []], "TimeLimit.truncated": np.zeros(2)},
        {"real_reward": np.ones(3), "solved": "perhaps"},
    ]


class Awkward:
    action_space = Box(-1, 1, (1,))

    def __init__(self):
        self.infos = odd_infos()

    def reset(self, options=None):
        self.bug, self.frame = (options or {}).get("bug"), 0
        return [0.0], {"object": Unprintable(), "deep": odd_infos()[2]}

    def step(self, action):
        if self.bug:
            print("the knee is at", 3)
            self.bend(self.bug)
        self.frame += 1
        return [0.0], 2.0, False, self.infos[(self.frame - 1) % len(self.infos)] | {"kept": 7}

    def bend(self, bug):
        if bug == "endless":
            return self.bend(bug)
        try:
            return {}["knee"]
        except KeyError as error:
            raise ValueError("two\nlines") from error

    def render(self, camera="front", width=5, height=3):
        """Floats, with the channels first: red from the front, and blue from anywhere else."""
        frame = np.zeros((3, height, width))
        frame[0 if camera == "front" else 2] = 1
        return frame
