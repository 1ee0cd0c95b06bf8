"""Time to a score, against the SAC of RLtools on its defaults, with MKL.

It needs `pip install 'rltools[mkl]'`, a C++ compiler and `scripts/setup.sh mujoco`. The peer is not
charged for compiling, starting or scoring. Our time is that of the whole command.
"""

import math
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import gymnasium
import measuring
import numpy as np

# Each task's score, the steps between the peer's scorings, and the most steps
TASKS = {"Pendulum-v1": (-200, 1000, 30_000), "HalfCheetah-v5": (5000, 20_000, 1_000_000)}


def peer(task: str, seed: int, most_seconds: float) -> dict[str, Any]:
    from rltools import SAC

    def make() -> gymnasium.Env[Any, Any]:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(task), -1, 1)
        env.reset(seed=seed)
        return env

    def mean(episodes: int) -> float:
        total = 0.0
        for episode in range(episodes):
            observation, over = env.reset(seed=episode)[0], False
            while not over:
                action = np.clip(state.action(observation), -1, 1).astype(np.float32)
                observation, reward, *ends, _ = env.step(action)
                total, over = total + float(reward), any(ends)
        return total / episodes

    (score, interval, most), env = TASKS[task], make()
    options = {"enable_evaluation": False, "STEP_LIMIT": most}
    state = SAC(make, interface_name=task.partition("-")[0].lower(), **options).State(seed)
    steps, seconds, best = 0, 0.0, -math.inf
    while steps < most and seconds < most_seconds and best < score:
        began = time.monotonic()
        for _ in range(interval):
            state.step()
        steps, seconds = steps + interval, seconds + time.monotonic() - began
        found = mean(2)
        best = max(best, mean(measuring.UNSEEN_EPISODES) if found >= score else found)
    return {"reached": best >= score, "seconds": seconds, "steps": steps, "best": best}


def main() -> None:
    options = measuring.parser(__doc__, "rltools")
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options.add_argument("--seeds", type=int, nargs="+", default=[301, 302, 303])
    options.add_argument("--most-seconds", type=float, default=600, help="for the peer")
    a = options.parse_args()
    results = measuring.Results(a.out)
    for task in a.tasks:
        for seed in a.seeds:
            score, _, most = TASKS[task]
            ours = task, a.out / f"{task}-{seed}", score, most, "--seed", seed
            results.once(f"ours/{task}/{seed}", measuring.race, *ours)
            with ProcessPoolExecutor(
                1, get_context("spawn")
            ) as apart:  # it refuses torch's company
                race = partial(apart.submit, peer, task, seed, a.most_seconds)
                results.once(f"rltools/{task}/{seed}", lambda race=race: race().result())


if __name__ == "__main__":
    main()
