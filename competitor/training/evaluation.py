"""Scores an agent on seeded episodes, in parallel on a farm."""

import os
import statistics
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from competitor.errors import CompetitorError
from competitor.settings import number
from competitor.tasks.fit import check_fit
from competitor.training.choice import choose
from competitor.training.crew import Crew
from competitor.training.leases import Leases
from competitor.training.rollout import FELL
from competitor.training.trial import Trial
from envfarm import limits
from envfarm.address import Farms
from envfarm.keys import KeyFile

PATIENCE_SECONDS = 10.0  # with no simulator at all
MAX_EPISODES = 1_000_000


def evaluate(
    source: str | os.PathLike[str],
    *,
    episodes: int = 10,
    seed: int = 0,
    pick: str | int | None = None,
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    action_repeat: int | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Play a run's agent, or an agent file, on the seeds from `seed` upwards, without noise.

    Lengths count simulator frames. Episodes that a fault cut short count only as `faults`.
    """
    episodes = number("--episodes", episodes, int, 1, MAX_EPISODES)
    seed = number("--seed", seed, int, 0, 2**62)
    agent, label, task, home, step_timeout = choose(source, pick, env, env_args)
    pipeline = replace(agent.pipeline, skip=action_repeat or agent.pipeline.skip)
    trial = Trial(agent.policy, range(seed, seed + episodes))
    workers = workers or (None if farm else min(limits.cores(), episodes))
    with Leases(task, farm, key_file, workers, home, step_timeout) as leases:
        envs = leases.take(episodes)
        for leased in envs:
            check_fit(pipeline, leased.example_observation, leased.action_space)
        with Crew(envs, len(envs), leases.acquire, pipeline, task.frame_limit) as crew:
            play_out(trial, crew)
    ends = trial.episodes
    if not ends:
        raise CompetitorError(f"Every episode ended in a fault. The last: {trial.faults[-1]}")
    returns = [end.real_return for end in ends.values()]
    return {
        "agent": label,
        "env": task.id,
        "mean": trial.mean,
        "std": statistics.pstdev(returns),
        "returns": returns,
        "lengths": [end.length for end in ends.values()],
        "seeds": list(ends),
        "falls": sum(end.end == FELL for end in ends.values()),
        "faults": len(trial.faults),
        "actors": agent.policy.actors,
        "critics": agent.policy.critics,
    }


def play_out(trial: Trial, crew: Crew) -> None:
    served = time.monotonic()
    while not trial.over:
        for lane in crew.free:
            if job := trial.next_job():
                crew.submit(lane, job)
        for done in crew.finished(0.1):
            trial.record(done)
        if not (trouble := crew.trouble):
            served = time.monotonic()
        elif time.monotonic() - served > PATIENCE_SECONDS:
            raise CompetitorError(f"No simulator is left to play on. {trouble}")
