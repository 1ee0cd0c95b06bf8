"""Small simulators whose right answers can be worked out by hand."""

import os
import random
import signal
import time
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Counter(gymnasium.Env):
    """Frame n has the observation [n] and the reward n. It reuses one array for all of them."""

    observation_space = Box(0, np.inf, (1,), np.float32)

    def __init__(self, fall_at=None, low=-1.0, high=1.0):
        self.action_space = Box(np.float32(low), np.float32(high), np.shape(low) or (1,))
        self.fall_at = fall_at
        self.state = np.zeros(1, np.float32)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[0] = 0
        return self.state, {"pid": os.getpid(), "draw": self.np_random.random()}

    def step(self, action):
        if not self.action_space.contains(np.asarray(action, np.float32)):
            raise ValueError(f"{action} is outside {self.action_space}")
        self.actions.append(np.array(action))
        self.state[0] += 1
        return self.state, float(self.state[0]), bool(self.state[0] == self.fall_at), False, {}


class Improving(Counter):
    """A frame costs 1 for its first `frames`, over all episodes, and then 0.11."""

    def __init__(self, frames):
        super().__init__(fall_at=1000)
        self.frames = frames

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1.0 if len(self.actions) <= self.frames else -0.11, *rest


class Target(gymnasium.Env):
    """Ten frames, each paying best for the action that the observation shows: at most 0 in all."""

    def __init__(self, low=(-1.0,), high=(1.0,), trouble=None, chance=1.0, delay=0.0, bonus=0.0):
        self.bonus = bonus  # each frame, which makes all scores close as a share of the best
        self.action_space = Box(np.float32(low), np.float32(high))
        self.observation_space = Box(np.float32(low), np.float32(high))
        self.trouble, self.chance, self.delay = trouble, chance, delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = 0
        self.doomed = self.trouble and self.np_random.random() < self.chance
        return self.draw(), {}

    def draw(self):
        space = self.action_space
        self.goal = self.np_random.uniform(space.low, space.high).astype(np.float32)
        return self.goal

    def step(self, action):
        space = self.action_space
        if not space.contains(np.asarray(action, np.float32)):
            raise ValueError(f"{action} is outside {space}")
        time.sleep(self.delay)
        self.frame += 1
        reward = self.bonus - float(np.abs((action - self.goal) / (space.high - space.low)).mean())
        observation = self.draw()
        if self.doomed and self.frame == 5:
            match self.trouble:
                case "nan":
                    observation = observation * np.nan
                case "inf reward":
                    reward = np.inf
                case "nan real reward":
                    return observation, reward, False, False, {"real_reward": np.nan}
                case "raise":
                    raise RuntimeError("the integrator gave up")
                case "segfault":
                    os.kill(os.getpid(), signal.SIGSEGV)
                case "hang":
                    time.sleep(600)
        return observation, reward, False, self.frame == 10, {}


class Nested(gymnasium.Env):
    observation_space = Dict(gear=Discrete(3, start=1), pose=Box(-1, 1, (2, 2), np.float16))
    action_space = Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        pose = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float16)
        return {"pose": pose, "gear": np.int64(2)}, {"options": options, "handle": os.getpid}

    def step(self, action):
        return self.reset()[0], np.float32(0.5), np.False_, False, {"pair": (1, "a")}


class Endless:
    """Not a `gymnasium.Env`. It declares a frame rate and a time limit, and keeps to neither."""

    action_space = Box(-1, 1, (1,))
    spec = SimpleNamespace(max_episode_steps=7)

    def __init__(self):
        self.metadata = {"render_fps": 10}

    def reset(self):
        return [0.0]

    def step(self, action):
        return [0.0], 1, False, {}


class Leaky(Target):
    """Leaks `megabytes` a step, draws from three generators, and tells its process."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, megabytes=0, render_mode=None, **options):
        super().__init__(**options)
        self.megabytes, self.render_mode, self.leaked = megabytes, render_mode, []

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        return observation, {"pid": os.getpid(), "draws": (random.random(), np.random.random())}

    def step(self, action):
        self.leaked.append(b"x" * (self.megabytes << 20))
        return *super().step(action)[:4], {"pid": os.getpid(), "solved": self.frame == 10}

    def render(self):
        return np.full((16, 24, 3), self.frame * 20, np.uint8)


def unless_there_is(file):
    """A simulator that stops starting, once `file` exists."""
    if os.path.exists(file):
        with open(file, "a") as starts:
            starts.write(".")
        raise OSError("the licence has expired")
    return Leaky()


def needs_size(size):
    return Target([-1] * size, [1] * size)


def broken():
    raise OSError("no licence file")


gymnasium.register("ToyCounter-v0", Counter, max_episode_steps=10)


def batched(num_envs=3, mode="NextStep"):
    """Counters that fall at frames 4, 5 and so on, as a vector env that reuses its arrays."""
    copied = gymnasium.wrappers.TransformObservation  # or Gymnasium would lose `final_obs`
    makers = [lambda n=n: copied(Counter(fall_at=4 + n), np.copy, None) for n in range(num_envs)]
    return gymnasium.vector.SyncVectorEnv(makers, copy=False, autoreset_mode=mode)


def batched_targets(num_envs=4):
    return gymnasium.vector.SyncVectorEnv([Target] * num_envs)


class Wide(Counter):
    """200 features for 200 frames."""

    observation_space = Box(0, np.inf, (200,), np.float32)

    def __init__(self):
        super().__init__(fall_at=200)
        self.state = np.zeros(200, np.float32)
