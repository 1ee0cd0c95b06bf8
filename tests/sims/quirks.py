"""Envs and wrappers of the kinds that users bring."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box

ACTIONS = {
    "multi-discrete": spaces.MultiDiscrete([3, 4], start=[1, -2]),
    "multi-binary": spaces.MultiBinary(3),
    "dict": spaces.Dict(push=Box(0, 4, (1,)), gear=spaces.Discrete(3)),
    "tuple": spaces.Tuple([spaces.MultiBinary(2), Box(-2, 2, (1,))]),
    "text": spaces.Dict(push=Box(0, 4, (1,)), say=spaces.Text(5)),
}


class Match(gymnasium.Env):
    """Five frames, each showing one of two cues. Each cue wants its own action: at most 0."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, kind):
        self.action_space = space = ACTIONS[kind]
        space.seed(3)
        self.wanted = [] if kind == "text" else [self.flat(space.sample()) for _ in range(2)]

    def flat(self, action):
        return spaces.flatten(self.action_space, action).astype(float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = 0
        return self.show(), {}

    def show(self):
        self.cue = self.np_random.integers(2)
        return np.float32([self.cue])

    def step(self, action):
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is outside {self.action_space}")
        reward = -np.abs(self.flat(action) - self.wanted[self.cue]).sum()
        self.frame += 1
        return self.show(), reward, False, self.frame == 5, {}


class Echo(gymnasium.Env):
    """Shows what it is told to, pays for actions near 3, and reports its arguments."""

    action_space = Box(-4, 4, (1,))

    def __init__(self, shows=(0.0,), frames=4, info=None, **arguments):
        self.shows, self.frames, self.info = shows, frames, info or {}
        self.arguments = repr(arguments)
        self.observation_space = Box(-np.inf, np.inf, (1,), float)

    def reset(self, *, seed=None, options=None):
        self.frame = 0
        return self.shows, {}

    def step(self, action):
        self.frame += 1
        info = {"arguments": self.arguments} | self.info
        return self.shows, -abs(action[0] - 3), self.frame == self.frames, False, info


def seeded(seed):
    return Echo(seed=seed)


def unbounded():
    env = Echo()
    env.action_space = Box(-np.inf, np.inf, (1,))
    return env


def normalised():
    return gymnasium.wrappers.NormalizeObservation(Echo(np.zeros(1)))


class Negated(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return -observation


def halved(env):
    """Takes one action for every two of the env's."""
    space = Box(-1, 1, (env.action_space.shape[0] // 2,))
    return gymnasium.wrappers.TransformAction(env, lambda action: action.repeat(2), space)


def paying_more(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1)


def paying_double(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward * 2)


def two_rewards():
    return gymnasium.wrappers.TransformReward(Echo(), lambda reward: np.array([reward, 10]))


def summed(env):
    return gymnasium.wrappers.TransformReward(env, np.sum)
