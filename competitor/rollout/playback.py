"""Plays an agent for one episode, at the simulator's own pace if asked."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import flatdim

from competitor.errors import AgentError
from competitor.policy.noise import Noise
from competitor.rollout.fit import check_fit, misfit
from competitor.runs.agent import Agent
from envfarm.envs.fast import FastEnv
from envfarm.envs.simulator import Simulator, frame_rate


class Episode(NamedTuple):
    reward: float  # the real return, never shaped
    length: int  # simulator frames
    fell: bool  # it terminated, and did not merely run out of time


def play(
    agent: Agent,
    env: Any,
    *,
    realtime: bool = False,
    noise_level: float = 0,
    speed: float = 1,
    seed: int | None = None,
    action_repeat: int | None = None,
    on_step: Callable[[], None] | None = None,
) -> Episode:
    """`action_repeat` overrides the agent's frame skip. A fastenv keeps its own."""
    fast = _fastenv_within(env)
    if fast and action_repeat:
        raise AgentError("A fastenv has its own frame skip. Leave out `action_repeat`.")
    env = Simulator(env)
    pipeline = agent.pipeline
    observation, _ = env.reset(seed=seed)
    if fast is None:
        check_fit(pipeline, observation, env.action_space)
    elif (len(observation), flatdim(env.action_space)) != (
        pipeline.layout.size,
        pipeline.scale.size,
    ):
        raise misfit(
            f"It takes {pipeline.layout.size} features and gives {pipeline.scale.size} actions, "
            f"but the fastenv has {len(observation)} and takes {env.action_space}."
        )
    agent.reset()
    noise = Noise(noise_level, 0, np.random.default_rng(seed))
    hold = 1 if fast else action_repeat or pipeline.skip
    # As in training, a limit holds even if the env only declares it.
    declared = getattr(fast.env if fast else env, "time_limit", None)
    limit = min(agent.task.frame_limit or np.inf, declared or np.inf)
    total, frames, steps = 0.0, 0, 0
    start = time.monotonic()
    while True:
        if steps % hold == 0:
            frame = observation if fast else pipeline.layout.flatten(observation)
            if not np.isfinite(frame).all():
                raise AgentError(f"The simulator's observation is not finite at frame {frames}.")
            action = noise(agent.decide(frame))
        given = pipeline.scale(action) if pipeline.narrowed or not (fast and fast.scale) else action
        if fast and fast.scale and pipeline.narrowed:  # whose [-1, 1] is the env's whole range
            low, high = fast.scale.low, fast.scale.high
            given = (2 * given - low - high) / np.where(high > low, high - low, 1)
        observation, reward, terminated, truncated, info = env.step(given)
        total += float(info.get("real_reward", reward))
        frames += info["frames"] if fast else 1
        steps += 1
        if on_step:
            on_step()
        elif env.render_mode == "human":
            env.render()
        if realtime:
            time.sleep(max(start + frames / frame_rate(env) / speed - time.monotonic(), 0))
        if terminated or truncated or frames >= limit:
            return Episode(total, frames, bool(terminated))


def _fastenv_within(env: Any) -> FastEnv | None:
    while env is not None and not isinstance(env, FastEnv):
        env = getattr(env, "__dict__", {}).get("env")
    return env
