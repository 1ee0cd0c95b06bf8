"""Plays an agent for one episode in this process, at the simulator's own pace if asked."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from competitor.errors import AgentError
from competitor.policy.noise import Noise
from competitor.policy.pipeline import Controller, Pipeline
from competitor.rollout.bout import NOT_FINITE, NOT_FINITE_CAUSE, Bout, Episode
from competitor.rollout.fit import check_actions, misfit
from envfarm.envs.fast import FastEnv
from envfarm.envs.layout import LayoutError
from envfarm.envs.simulator import Simulator, frame_rate


def play(
    agent: Controller,
    env: Any,
    *,
    realtime: bool = False,
    noise_level: float = 0,
    speed: float = 1,
    seed: int | None = None,
    action_repeat: int | None = None,
    on_step: Callable[[], None] | None = None,
    frame_limit: int | None = None,
) -> Episode:
    """`action_repeat` overrides the agent's frame skip. A fastenv keeps its own."""
    fast, env, pipeline = fastenv_within(env), Simulator(env), agent.pipeline
    if fast and action_repeat:
        raise AgentError("A fastenv has its own frame skip. Leave out `action_repeat`.")
    # As in training, a limit holds even if the env only declares it.
    limits = frame_limit, getattr(fast.env if fast else env, "time_limit", None)
    try:
        bout = Bout(env, seed, min(filter(None, limits), default=None), pipeline.layout, bool(fast))
    except LayoutError as error:
        raise misfit(str(error)) from None
    scaled = fast.scale if fast else None
    given = len(bout.frame), scaled.size if scaled else pipeline.scale.low.size
    if given != (pipeline.layout.size, gives := pipeline.scale.low.size):
        raise misfit(
            f"It takes {pipeline.layout.size} features and gives {gives} actions, "
            f"but the fastenv has {len(bout.frame)} and takes {env.action_space}."
        )
    if not scaled:
        check_actions(pipeline, env.action_space)
    agent.reset()
    noise = Noise(noise_level, 0, np.random.default_rng(seed))
    hold = 1 if fast else action_repeat or pipeline.skip
    began = time.monotonic()
    while not bout.end:
        if bout.length % hold == 0:
            decision = noise(agent.decide(bout.frame))
            action = _within(pipeline, scaled, decision) if scaled else pipeline.scale(decision)
        bout.step(action)
        if on_step:
            on_step()
        elif env.render_mode == "human":
            env.render()
        if realtime:
            time.sleep(max(began + bout.length / frame_rate(env) / speed - time.monotonic(), 0))
    if bout.end == NOT_FINITE:
        raise AgentError(f"{NOT_FINITE_CAUSE} That was at frame {bout.length}.")
    return bout.so_far


def _within(pipeline: Pipeline, scale: Any, decision: np.ndarray) -> np.ndarray:
    """For a fastenv, whose [-1, 1] is the env's whole range."""
    if not pipeline.narrowed and getattr(pipeline.scale, "groups", None) is None:
        return decision
    low, high = scale.low, scale.high
    return (2 * pipeline.scale(decision) - low - high) / np.where(high > low, high - low, 1)


def fastenv_within(env: Any) -> FastEnv | None:
    while env is not None and not isinstance(env, FastEnv):
        env = getattr(env, "__dict__", {}).get("env")
    return env
