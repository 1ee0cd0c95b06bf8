"""Time to a good score on big bodies and hands, against an estimate for Stable-Baselines3's SAC.

Run nothing else meanwhile. It needs the extras `sb3`, `mujoco` and `myo`, and resumes if stopped.
"""

import math
import statistics
import time
from typing import Any, NamedTuple

import measuring

from envfarm.envs import catalogue

SEEDS = 301, 302, 303  # never used in tuning
MOST_STEPS = 1_000_000  # the default; a seed that has not scored by then counts as endless
SOLVED = "--score-by", "success", "--validate-episodes", 20
BLOCK, BLOCKS = 100, 7  # of SAC's steps, to time


class Goal(NamedTuple):
    score: float
    frames: int  # that the peer takes
    flags: tuple[object, ...] = ()
    ceiling: float = math.inf


# From the result files of dojeon-ai/SimbaV2: SAC's frames on the bodies. SAC does not get there on
# the hands, so those are SimbaV2's own, read between its figures for 100,000 and 200,000.
GOALS = {
    "Humanoid-v5": Goal(4800, 1_000_000),
    "HalfCheetah-v5": Goal(9800, 500_000),
    "Ant-v5": Goal(5000, 500_000),
    "myoHandReachRandom-v0": Goal(0.6, 155_000, SOLVED, 1),
    "myoHandObjHoldRandom-v0": Goal(0.6, 119_000, SOLVED, 1),
}


def sac_seconds(task: str) -> float:
    """For a frame and its update, on SAC's defaults."""
    from stable_baselines3 import SAC

    model, blocks = SAC("MlpPolicy", catalogue.make(task, {})[0], device="cpu", seed=0), []
    model.learn(3 * BLOCK)
    for _ in range(BLOCKS):
        start = time.monotonic()
        model.learn(BLOCK, reset_num_timesteps=False)
        blocks.append(time.monotonic() - start)
    return statistics.median(blocks) / BLOCK


def main() -> None:
    parser = measuring.parser(__doc__, "soon")
    parser.add_argument("--tasks", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    results, ratios = measuring.Results(options.out), []

    def ours(task: str, seed: int) -> dict[str, Any]:
        score, _, flags, ceiling = GOALS[task]
        run = options.out / f"{task}-{seed}"
        return measuring.race(task, run, score, MOST_STEPS, "--seed", seed, *flags, ceiling=ceiling)

    for task in options.tasks:
        peer = GOALS[task].frames * results.once(f"sac/{task}", sac_seconds, task)
        runs = [results.once(f"ours/{task}/{seed}", ours, task, seed) for seed in options.seeds]
        median = measuring.median_seconds(runs)
        ratios.append(peer / median)
        print(f"{task}: {median:.0f} s against {peer:.0f} s, {ratios[-1]:.1f} times sooner")
    print(f"Geometric mean: {measuring.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
