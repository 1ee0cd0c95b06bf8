"""Draws the curves, and prints the table, of what bench_opensim_learning.py has measured."""

import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import measuring
import numpy as np
from bench_opensim_learning import MINUTES

SETTLED_MINUTES = 2  # start-up allocates, and is no leak


def draw(scores: Any, memory: Any, task: str, results: dict[str, Any]) -> None:
    run = results["run"]
    scores.plot(*np.transpose(run["training"]), ".", color="0.72", ms=3, label="training episodes")
    scores.plot(*np.transpose(run["validation"]), "o-", color="C0", ms=4, label="validation")
    for name, label, colour in (("constant", "best constant", "C1"), ("random", "random", "C3")):
        scores.axhline(results[name]["mean"], color=colour, linestyle="--", label=label)
    scores.set(title=task, xlabel="steps", ylabel="return")
    minutes = [sample["minutes"] for sample in run["samples"]]
    for name, colour in (("trainer", "C4"), ("farm", "C2")):
        memory.plot(minutes, [s[f"{name}_mb"] for s in run["samples"]], color=colour, label=name)
    memory.set(xlabel="minutes", ylabel="resident memory, MB", ylim=(0, 400))


def row(results: dict[str, Any]) -> dict[str, Any]:
    def score(name: str) -> str:
        returns = results[name]["returns"]
        spread = f" ± {statistics.stdev(returns):.2f}" if len(returns) > 1 else ""
        frames = statistics.fmean(results[name]["lengths"])
        return f"{statistics.fmean(returns):.2f}{spread} in {frames:.0f} frames"

    status, samples = results["run"]["status"], results["run"]["samples"]
    settled = [sample for sample in samples if sample["minutes"] >= SETTLED_MINUTES]
    # A fault replaces the worker, and the new one's clock starts from zero.
    cpu_by_worker = {tuple(sample["workers"]): sample["worker_cpu_seconds"] for sample in samples}
    return {
        "minutes": round(samples[-1]["minutes"], 1),
        "simulator's CPU minutes": round(sum(cpu_by_worker.values()) / 60, 1),
        **{name: status[name] for name in ("steps", "episodes", "faults")},
        "worker processes": len({pid for sample in settled for pid in sample["workers"]}),
        **{name: score(name) for name in ("agent", "constant", "random")},
        "agent's falls": results["agent"]["falls"],
        **{
            name: f"{settled[0][name]:.0f} to {settled[-1][name]:.0f}"
            for name in ("farm_mb", "trainer_mb")
        },
    }


def main() -> None:
    parser = measuring.parser(__doc__, "opensim")
    parser.add_argument("--picture", type=Path, default=Path("docs/opensim.png"))
    options = parser.parse_args()
    figure, axes = plt.subplots(2, 3, figsize=(11, 5), height_ratios=(2, 1), layout="constrained")
    for column, task in zip(axes.T, MINUTES, strict=True):
        path = options.out / task / "results.json"
        results = json.loads(path.read_text()) if path.exists() else {}
        if "constant" not in results:
            parser.error(f"first run bench_opensim_learning.py {task}")
        draw(*column, task, results)
        print(task, json.dumps(row(results), indent=1, ensure_ascii=False))
    for panel in axes[:, -1]:
        panel.legend(loc="lower right", fontsize="small")
    figure.savefig(options.picture, dpi=90)


if __name__ == "__main__":
    main()
