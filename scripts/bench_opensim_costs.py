"""Measures what observation and bookkeeping add to OpenSim's own integration, in CPU time.

Integration is the time inside `Manager.integrate`. The rest is everything else in a `fastenv` step:
setting excitations, reading the state, the reward, and flattening. It needs the extra `opensim`.
"""

import time
from typing import Any

import measuring

from competitor.tasks.osim.install import import_opensim
from envfarm import fastenv
from envfarm.envs import catalogue

TASKS = ("OsimRun-v0", "OsimProsthetics-v0", "OsimArm-v0")
INTEGRATORS = {"default": {}, "quick": {"integrator": "euler", "integrator_accuracy": 0.05}}
FRAMES = 400  # at least, in whole episodes
HELD = 4  # frames for each random action, whatever the skip, so that both play the same episodes


class Stopwatch:
    """Adds up the CPU time that every Manager spends integrating."""

    def __init__(self) -> None:
        self.seconds = 0.0
        manager = import_opensim().Manager
        integrate = manager.integrate

        def timed(*arguments: Any) -> Any:
            start = time.process_time()
            state = integrate(*arguments)
            self.seconds += time.process_time() - start
            return state

        manager.integrate = timed


def measure(stopwatch: Stopwatch, task: str, args: dict[str, Any], skip: int) -> dict[str, float]:
    env = fastenv(catalogue.make(task, args)[0], skip)
    env.action_space.seed(0)
    stopwatch.seconds = stepping = resetting = 0.0
    frames = episodes = 0
    while frames < FRAMES:
        start = time.process_time()
        env.reset(seed=episodes)
        resetting += time.process_time() - start
        length, over = 0, False
        while not over:
            if length % HELD == 0:
                action = env.action_space.sample()
            start = time.process_time()
            _, _, fell, out_of_time, info = env.step(action)
            stepping += time.process_time() - start
            length, over = length + info["frames"], fell or out_of_time
        frames, episodes = frames + length, episodes + 1
    return {
        "integration_ms": round(1000 * stopwatch.seconds / frames, 2),
        "added_percent": round(100 * (stepping / stopwatch.seconds - 1), 1),
        "with_resets_percent": round(100 * ((stepping + resetting) / stopwatch.seconds - 1), 1),
        "reset_ms": round(1000 * resetting / episodes, 1),
    }


def main() -> None:
    results = measuring.Results(measuring.parser(__doc__, "opensim_costs").parse_args().out)
    stopwatch = Stopwatch()
    for task in TASKS:
        for name, args in INTEGRATORS.items():
            for skip in (1, HELD):
                results.once(f"{task}, {name}, skip {skip}", measure, stopwatch, task, args, skip)


if __name__ == "__main__":
    main()
