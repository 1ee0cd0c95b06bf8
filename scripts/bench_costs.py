"""What a Hopper run costs with a full memory, and what `--reproducible` costs."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import measuring
import numpy as np

import competitor
from competitor.memory.ring import START, Ring
from competitor.runs.checkpoints import Checkpoints

try:
    import psutil
except ImportError:
    sys.exit("psutil is missing. Install it: scripts/setup.sh bench")

FIRST_STEPS, TIMED_STEPS = 8000, 5000
TRANSITIONS = 1_000_000
PLAIN = "--validate-episodes", 0, "--run-ahead", 1, "--memory-size", 1_100_000


def fill(run: competitor.Run) -> None:
    """Repeat the run's own episodes until its checkpoint holds a million transitions."""
    memory = Ring(run.config.run.memory_size, run.pipeline.size, run.pipeline.scale.size)
    checkpoints = Checkpoints(run, memory)
    manifest, arrays = checkpoints.load()
    rows = memory.rows(0, memory.written)
    while memory.transitions < TRANSITIONS:
        previous = np.where(rows["previous"] == START, START, rows["previous"] + memory.written)
        memory.restore(
            memory.written + len(previous), [(memory.written, rows | {"previous": previous})]
        )
    checkpoints.save({k: v for k, v in manifest.items() if k not in ("number", "segments")}, arrays)


def cost(start: Path, run: Path, full: bool) -> dict[str, float]:
    """Carry a copy of `start` on. The clock leaves out loading and the last save."""
    shutil.rmtree(run, ignore_errors=True)
    copy = competitor.Run(shutil.copytree(start, run))
    if full:
        fill(copy)
    total = str(FIRST_STEPS + TIMED_STEPS)
    command = [sys.executable, "-m", "competitor", "train", "--resume", run, "--steps", total]
    trainer_bytes = worker_bytes = 0
    seen = []
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as trainer:
        while trainer.poll() is None:
            with suppress(psutil.NoSuchProcess):
                trainer_bytes = max(trainer_bytes, trainer.memory_info().rss)
                for child in trainer.children(recursive=True):
                    worker_bytes = max(worker_bytes, child.memory_info().rss)
            if FIRST_STEPS < (status := copy.status())["steps"] < FIRST_STEPS + TIMED_STEPS:
                seen.append(status)
            time.sleep(0.2)
    seconds, steps = (seen[-1][name] - seen[0][name] for name in ("seconds", "steps"))
    return {
        "transitions": copy.status()["memory"],
        "ms a step": seconds / steps * 1e3,
        "trainer MB": trainer_bytes / 1e6,
        "worker MB": worker_bytes / 1e6,
    }


def main() -> None:
    options = measuring.parser(__doc__, "costs").parse_args()
    results, run = measuring.Results(options.out), options.out / "run"
    for name, words in (("plain", ()), ("reproducible", ("--reproducible",))):
        job = measuring.env_id("Hopper"), options.out / name, "--steps", FIRST_STEPS, *PLAIN, *words
        results.once(f"{name}/first seconds", measuring.train_afresh, *job)
    for turn in range(2):
        results.once(f"nearly empty/{turn}", cost, options.out / "plain", run, False)
        results.once(f"full/{turn}", cost, options.out / "plain", run, True)
        results.once(f"reproducible/{turn}", cost, options.out / "reproducible", run, False)


if __name__ == "__main__":
    main()
