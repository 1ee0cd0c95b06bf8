"""Time to 2,000 on the four walkers, against another checkout of this project, such as a release.

Build that one first, with `python setup.py build_ext --inplace egg_info` in its folder. Run nothing
else meanwhile. It resumes if stopped, and shares our runs with bench_time_to_score.py.
"""

from pathlib import Path

import measuring
from bench_time_to_score import ours, race

SEEDS = range(101, 108)  # never used in tuning


def main() -> None:
    parser = measuring.parser(__doc__, "time-to-score")
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=measuring.WALKERS, default=measuring.WALKERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    folder, checkout = options.out, options.checkout.resolve()
    if not any(checkout.glob("competitor/**/*_kernel*.so")):  # it would be slow, or be this one
        parser.error(f"{checkout} has no kernel. Run `python setup.py build_ext --inplace` there.")
    results, ratios = measuring.Results(folder), []
    for task in options.tasks:
        here, there = [], []
        for seed in options.seeds:  # in turns, so that both meet the machine in the same mood
            here.append(results.once(f"ours/{task}/{seed}", ours, task, seed, folder))
            name = f"{checkout.name}/{task}/{seed}"
            run = folder / f"{checkout.name}-{task}-{seed}"
            there.append(results.once(name, race, task, seed, run, checkout))
        now, then = map(measuring.median_seconds, (here, there))
        ratios.append(then / now)
        print(f"{task}: {now:.0f} s against {then:.0f} s, {ratios[-1]:.2f} times sooner")
    print(f"Geometric mean: {measuring.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
