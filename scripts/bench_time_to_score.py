"""Time to a score of 2,000 on four PyBullet walkers, against Stable-Baselines3 and SBX.

Run nothing else meanwhile. It writes results.json and time_to_score.png, and resumes if stopped.
"""

import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import measuring

try:
    from matplotlib.figure import Figure
    from matplotlib.ticker import ScalarFormatter
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
except ImportError:
    sys.exit("The benchmark's packages are missing. Install them: scripts/setup.sh bench")

SCORE = 2000
SEEDS = (101, 102, 103)  # never used in tuning
MOST_STEPS = 1_000_000  # the default; a seed that has not scored by then counts as endless
LIBRARIES = {"sb3": "Stable-Baselines3", "sbx": "SBX"}
RANDOM_STEPS = 10_000

# Steps until a 10-episode evaluation first averaged 2,000, in the runs that
# DLR-RM/rl-trained-agents publishes (commit cd35bde, `evaluations.npz`)
PUBLISHED_STEPS = {
    "Hopper": {"TD3": 200_000, "SAC": 80_000, "TQC": 110_000},
    "Walker2D": {"TD3": 680_000, "SAC": 490_000, "TQC": 170_000},
    "HalfCheetah": {"TD3": 430_000, "SAC": 460_000, "TQC": 120_000},
    "Ant": {"TD3": 260_000, "SAC": 370_000, "TQC": 240_000},
}


def peer(*words: object) -> Any:
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), *map(str, words)]
    said = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads([line for line in said.splitlines() if line.startswith("{")][-1])


def race(task: str, seed: int, run: Path, checkout: Path | None = None) -> dict[str, Any]:
    env = measuring.env_id(task)
    return measuring.race(env, run, SCORE, MOST_STEPS, "--seed", seed, checkout=checkout)


def ours(task: str, seed: int, folder: Path) -> dict[str, Any]:
    run = folder / f"{task}-{seed}"
    result = race(task, seed, run)
    events = EventAccumulator(str(run / "tensorboard"), {"scalars": 0}).Reload()
    # The best training episode in each 2,000 steps, which is as a rule the one with least noise
    best: dict[int, float] = {}
    for event in events.Scalars("train/train_reward"):
        step = math.ceil(event.step / 2000) * 2000
        best[step] = max(best.get(step, -math.inf), round(event.value))
    return result | {"curve": sorted(best.items())}


def measure(results: measuring.Results, task: str, folder: Path) -> dict[str, Any]:
    """The peers are timed between our runs, so that both meet the machine in the same mood."""
    runs, estimates = [], {library: {} for library in LIBRARIES}
    for seed, (algorithm, steps) in zip(SEEDS, PUBLISHED_STEPS[task].items(), strict=True):
        runs.append(results.once(f"ours/{task}/{seed}", ours, task, seed, folder))
        for library in LIBRARIES:
            job = "time", library, algorithm, measuring.env_id(task)
            cost = results.once(f"{library}/{task}/{algorithm}", peer, *job)
            seconds = RANDOM_STEPS * cost["random_step"] + (steps - RANDOM_STEPS) * cost["step"]
            estimates[library][algorithm] = seconds
    median = measuring.median_seconds(runs)
    row: dict[str, Any] = {"ours": median if math.isfinite(median) else None}
    for library, by_algorithm in estimates.items():
        algorithm, seconds = min(by_algorithm.items(), key=lambda item: item[1])
        row[library] = {"algorithm": algorithm, "seconds": seconds, "ratio": seconds / median}
    return row


def plot(results: measuring.Results, rows: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(3 * len(rows), 5.6), layout="constrained")
    axes = figure.subplots(2, len(rows), sharey="row", squeeze=False)
    for (task, row), times, curves in zip(rows.items(), *axes, strict=True):
        runs = [results.values[f"ours/{task}/{seed}"] for seed in SEEDS]
        seconds = [row["ours"] or math.nan, *(row[library]["seconds"] for library in LIBRARIES)]
        names = ["competitor", *(f"{name.upper()} {row[name]['algorithm']}" for name in LIBRARIES)]
        bars = times.bar(names, seconds, color=["C0", "0.6", "0.8"], log=True)
        times.bar_label(bars, fmt="{:,.0f} s")
        times.set(title=f"{task}: {row['sb3']['ratio']:.0f}x sooner")
        times.margins(y=0.15)
        times.yaxis.set_major_formatter(ScalarFormatter())
        for seed, run in zip(SEEDS, runs, strict=True):
            steps, scores = zip(*run["curve"], strict=True)
            label = f"seed {seed}: " + (f"{run['seconds']:.0f} s" if run["reached"] else "failed")
            curves.plot([step / 1000 for step in steps], scores, label=label)
        curves.axhline(SCORE, color="0.5", linestyle=":")
        curves.set(xlabel="thousands of decisions", ylim=(0, 1.3 * SCORE))
        curves.legend(loc="lower right", fontsize="small")
    axes[0, 0].set(ylabel="seconds (peers estimated)")
    axes[0, 0].set_ylim(bottom=1)
    axes[1, 0].set(ylabel="best recent training return")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = measuring.parser(__doc__, "time-to-score")
    parser.add_argument("--tasks", nargs="+", choices=measuring.WALKERS, default=measuring.WALKERS)
    parser.add_argument("--no-check", action="store_true", help="skip the peer's real Hopper run")
    options = parser.parse_args()
    results = measuring.Results(options.out)
    rows = {task: measure(results, task, options.out) for task in options.tasks}
    means = {
        library: measuring.geometric_mean([row[library]["ratio"] for row in rows.values()])
        for library in LIBRARIES
    }
    results.put("summary", {"tasks": rows, "geometric_mean": means})
    plot(results, rows, options.out / "time_to_score.png")
    for library, name in LIBRARIES.items():
        ratios = ", ".join(f"{task} {row[library]['ratio']:.1f}x" for task, row in rows.items())
        print(f"Sooner than {name}: {ratios}; geometric mean {means[library]:.1f}x")
    if "Hopper" in rows and not options.no_check:
        estimate = rows["Hopper"]["sb3"]
        most_steps = PUBLISHED_STEPS["Hopper"][estimate["algorithm"]] * 3 // 2
        job = "race", "sb3", estimate["algorithm"], measuring.env_id("Hopper"), SCORE, most_steps
        real = results.once("sb3/Hopper/real", peer, *job)
        print(
            f"A real {estimate['algorithm']} run on Hopper scored {real['score']:.0f} after "
            f"{real['seconds']:.0f} s; the estimate for {SCORE} is {estimate['seconds']:.0f} s."
        )


if __name__ == "__main__":
    main()
