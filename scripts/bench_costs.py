"""What a Hopper run costs with a full memory, and what `--reproducible` costs."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import measuring

import competitor
from competitor.memory.ring import START, Ring
from competitor.training.checkpoints import Checkpoints

try:
    import psutil
except ImportError:
    sys.exit("psutil is missing. Install it: scripts/setup.sh bench")

FIRST_STEPS, TIMED_STEPS = 3000, 7000
TRANSITIONS = 1_000_000
PLAIN = "--validate-episodes", 0, "--run-ahead", 1, "--memory-size", 1_100_000


def fill(run: competitor.Run) -> None:
    """Repeat the run's own transitions until its checkpoint holds a million."""
    memory = Ring(run.config.run.memory_size, run.pipeline.layout.size, run.pipeline.scale.size)
    checkpoints = Checkpoints(run, memory)
    manifest, arrays = checkpoints.load()
    rows = memory.rows(0, memory.written)
    steps = [rows[name][rows["previous"] != START] for name in ("action", "reward", "frame")]
    while memory.transitions < TRANSITIONS:
        memory.extend(memory.begin(rows["frame"][0]), *steps, fell=False)
    checkpoints.save({k: v for k, v in manifest.items() if k not in ("number", "segments")}, arrays)


def cost(run: Path, full: bool, *words: object) -> dict[str, float]:
    measuring.train_afresh(measuring.env_id("Hopper"), run, "--steps", FIRST_STEPS, *PLAIN, *words)
    if full:
        fill(competitor.Run(run))
    before = competitor.Run(run).status()
    total = str(FIRST_STEPS + TIMED_STEPS)
    command = [sys.executable, "-m", "competitor", "train", "--resume", run, "--steps", total]
    trainer_bytes = worker_bytes = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as trainer:
        while trainer.poll() is None:
            with suppress(psutil.NoSuchProcess):
                trainer_bytes = max(trainer_bytes, trainer.memory_info().rss)
                for child in trainer.children(recursive=True):
                    worker_bytes = max(worker_bytes, child.memory_info().rss)
            time.sleep(0.2)
    after = competitor.Run(run).status()
    shutil.rmtree(run)
    return {
        "transitions": after["memory"],
        "ms a step": (after["seconds"] - before["seconds"]) / (after["steps"] - FIRST_STEPS) * 1e3,
        "trainer MB": trainer_bytes / 1e6,
        "worker MB": worker_bytes / 1e6,
    }


def main() -> None:
    options = measuring.parser(__doc__, "costs").parse_args()
    results, run = measuring.Results(options.out), options.out / "run"
    results.once("nearly empty", cost, run, False)
    results.once("full", cost, run, True)
    results.once("reproducible", cost, run, False, "--reproducible")


if __name__ == "__main__":
    main()
