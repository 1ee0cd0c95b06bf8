"""How many slow simulators one trainer can use, and how much sooner they reach a score.

`rate` needs a quiet machine and about 12 GB. `score` mostly sleeps, and takes half an hour.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil
from measuring import SLOW_SIMS, Results, cpu_seconds, farm, parser, train_afresh

import competitor

STEP_SECONDS = 0.04


def rate(run: Path, workers: int, seconds: float) -> dict[str, Any]:
    env = f"{SLOW_SIMS}:Sleeper"
    with farm(env, workers) as (address, server):
        words = [env, "--out", run, "--farm", address, "--run-ahead", 1e6, "--steps", 1e8]
        words += ["--validate-episodes", 0]  # whose steps are not fed to the trainer
        command = [sys.executable, "-m", "competitor", "train", *map(str, words)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                while (
                    not (run / "live.json").exists() or competitor.Run(run).status()["steps"] < 2e4
                ):
                    time.sleep(1)
                before = _reading(run, psutil.Process(process.pid), server)
                time.sleep(seconds)
                after = _reading(run, psutil.Process(process.pid), server)
            finally:
                process.terminate()
    used = {name: after[name] - before[name] for name in after}
    steps = used["steps"]
    return {
        "steps_per_second": steps / used["seconds"],
        "share_of_ideal": steps / used["seconds"] / (workers / STEP_SECONDS),
        "updates_per_second": used["updates"] / used["seconds"],
        "bytes_per_step": used["bytes"] / steps,
        **{f"{n}_us_per_step": used[n] / steps * 1e6 for n in ("lanes", "loop", "farm", "workers")},
    }


def _reading(run: Path, trainer: psutil.Process, server: psutil.Process) -> dict[str, float]:
    status = competitor.Run(run).status()
    return {
        **{name: status[name] for name in ("steps", "updates", "seconds")},
        "bytes": psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
        "lanes": sum(t.user_time + t.system_time for t in trainer.threads() if t.id != trainer.pid),
        "loop": status["time"]["collecting"],
        "farm": cpu_seconds(server),
        "workers": cpu_seconds(*server.children()),
    }


def score(run: Path, workers: int, target: float, seed: int) -> dict[str, Any]:
    env = f"{SLOW_SIMS}:SlowHopper"
    with farm(env, workers) as (address, _):
        words = ["--farm", address, "--action-repeat", 2, "--seed", seed]  # Hopper's preset
        seconds = train_afresh(env, run, *words, "--target-reward", target)
    status = competitor.Run(run).status()
    return {"seconds": seconds, "steps": status["steps"], "validated": status["best_score"]}


def main() -> None:
    options = parser(__doc__, "scale")
    options.add_argument("part", choices=("rate", "score"))
    options.add_argument("--workers", type=int, nargs="+")
    options.add_argument("--target", type=float, default=2000)
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--seconds", type=float, default=30)
    a = options.parse_args()
    results = Results(a.out)
    for n in a.workers or {"rate": [256], "score": [32, 2]}[a.part]:
        if a.part == "rate":
            results.once(f"rate {n}", rate, a.out / f"rate-{time.time_ns()}", n, a.seconds)
        else:
            name = f"score-{n}-{a.seed}"
            results.once(name, score, a.out / name, n, a.target, a.seed)


if __name__ == "__main__":
    main()
