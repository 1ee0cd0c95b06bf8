"""Scores an agent on seeded episodes, in parallel on a farm."""

import os
import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from competitor.errors import CompetitorError
from competitor.evaluation.arena import MAX_EPISODES, open_arena
from competitor.rollout.bout import SUCCEEDED, TIMED_OUT
from competitor.runs.choice import choose
from competitor.settings import number
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile


def evaluate(
    source: str | os.PathLike[str],
    *,
    episodes: int = 10,
    seed: int = 0,
    pick: str | int | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    action_repeat: int | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
    allow_mismatch: bool = False,
) -> dict[str, Any]:
    """Play a run's agent, or an agent file, on the seeds from `seed` upwards, without noise.

    Lengths count simulator frames. Episodes that a fault cut short count only as `faults`.
    `env` and `wrappers` are as for `train`, and by default are those of training.
    """
    episodes = number("--episodes", episodes, int, 1, MAX_EPISODES)
    seed = number("--seed", seed, int, 0, 2**62)
    choice = choose(source, pick, env, env_args, wrappers)
    agent = choice.agent
    pipeline = replace(agent.pipeline, skip=action_repeat or agent.pipeline.skip)
    with open_arena(choice, pipeline, episodes, farm, key_file, workers, allow_mismatch) as arena:
        trial = arena.play(agent.policy, range(seed, seed + episodes))
    ends, returns = trial.episodes, trial.returns
    if not ends:
        raise CompetitorError(f"Every episode ended in a fault. The last: {trial.faults[-1]}")
    return {
        "agent": choice.label,
        "env": choice.task.id,
        "mean": statistics.fmean(returns),
        "std": statistics.pstdev(returns),
        "returns": returns,
        "lengths": [end.length for end in ends.values()],
        "seeds": list(ends),
        "falls": trial.falls,
        "successes": trial.count(SUCCEEDED),
        "timeouts": trial.count(TIMED_OUT),
        **({} if (solved := trial.mean_of("solved")) is None else {"solved": solved}),
        **(
            {"tasks": {str(t): mean for t, mean in means.items()}}
            if (means := trial.by_task())
            else {}
        ),
        "faults": len(trial.faults),
        "actors": agent.policy.actors,
        "critics": agent.policy.critics,
    }
