"""Small games of two players."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv


class Aim(ParallelEnv):
    """Each sees a number, and is paid for coming closer to it than the other does to its own.

    The sides look alike, but `minus` must answer with the number's negative.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    possible_agents: ClassVar = ["plus", "minus"]
    scripted_players: ClassVar = {
        "fair": lambda env, player: lambda seen: 0.5 * seen * (1 if player == "plus" else -1)
    }

    def __init__(self, render_mode=None, frames=5):
        self.render_mode, self.frames, self.rng = render_mode, frames, np.random.default_rng()

    def observation_space(self, player):
        return Box(-1, 1, (1,))

    def action_space(self, player):
        return Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.frame = list(self.possible_agents), 0
        return self.deal(), {player: {} for player in self.agents}

    def deal(self):
        self.seen = {p: self.rng.uniform(-1, 1, 1).astype(np.float32) for p in self.agents}
        return self.seen

    def misses(self, actions):
        return abs(actions["plus"][0] - self.seen["plus"][0]), abs(
            actions["minus"][0] + self.seen["minus"][0]
        )

    def step(self, actions):
        misses = dict(zip(self.agents, map(float, self.misses(actions)), strict=True))
        rewards = {p: sum(misses.values()) - 2 * misses[p] for p in self.agents}
        self.frame += 1
        flags = (dict.fromkeys(self.agents, flag) for flag in (False, self.frame == self.frames))
        return self.deal(), rewards, *flags, {p: {"miss": misses[p]} for p in self.agents}

    def render(self):
        return np.full((16, 16, 3), 40 * self.frame % 256, np.uint8)


class Unequal(Aim):
    """`minus` sees a dict, and chooses which third of the range its number lies in."""

    scripted_players: ClassVar = {}

    def observation_space(self, player):
        plain = Box(-1, 1, (1,))
        return plain if player == "plus" else Dict({"noise": Box(-1, 1, (2,)), "number": plain})

    def action_space(self, player):
        return Box(-2, 2, (2,)) if player == "plus" else Discrete(3)

    def deal(self):
        seen = super().deal()
        noise = self.rng.uniform(-1, 1, 2).astype(np.float32)
        return seen | {"minus": {"noise": noise, "number": seen["minus"]}}

    def misses(self, actions):
        assert all(self.action_space(p).contains(actions[p]) for p in self.agents), actions
        chosen = (actions["minus"] - 1) * 2 / 3
        return abs(actions["plus"][0] - self.seen["plus"][0]), abs(chosen - self.seen["minus"][0])


class Relay(gymnasium.Env):
    """Of dicts by player, as MyoSuite's are. `early` is done after 2 frames, and `late` after 6.

    Each is paid its own action, and sees the frame and the other's last action.
    """

    observation_space = Dict({"early": Box(-9, 9, (2,)), "late": Box(-9, 9, (2,))})
    action_space = Dict({"early": Box(0, 1, (1,)), "late": Box(0, 1, (1,))})

    def __init__(self, rule=False, symmetric=False):
        self.metadata = {"symmetric": symmetric}
        if rule:
            self.winner = lambda: "early"

    def reset(self, seed=None, options=None):
        self.frame = 0
        return {player: np.zeros(2, np.float32) for player in self.action_space}, {}

    def step(self, actions):
        self.frame += 1
        paid = {player: float(actions[player][0]) for player in self.action_space}
        seen = {p: np.float32([self.frame, sum(paid.values()) - paid[p]]) for p in paid}
        done = {"early": self.frame >= 2, "late": self.frame >= 6}
        return seen, paid, done, dict.fromkeys(paid, False), {"paid": paid, "frame": self.frame}


class TwoHanded(Relay):
    """One player, whose spaces only look like a game's."""

    def step(self, actions):
        seen, paid, done, _, _ = super().step(actions)
        return seen, sum(paid.values()), done["late"], False, {}


class Crowd(Aim):
    possible_agents: ClassVar = ["a", "b", "c"]


def short(env):
    """A wrapper of a game."""
    env.frames = 2
    return env


def alone(env):
    return TwoHanded()
