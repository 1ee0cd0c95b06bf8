"""Kills a run with SIGKILL at random moments, and checks each time that its last save is whole.

The run saves ten times a second, so that many of the kills land within a save.
"""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from measuring import SLOW_SIMS, farm, parser

import competitor
import competitor.training.loop  # torch, so that each forked trainer starts at once
from competitor.memory.ring import Ring
from competitor.runs import tables
from competitor.runs.recovery import files_of, recover

SETTINGS = {
    "hidden": 32,
    "batch_size": 16,
    "warmup": 100,
    "memory_size": 3000,
    "max_episode_length": 20,
    "validate_interval": 200,
    "validate_episodes": 1,
    "keep_snapshots": 2,
    "checkpoint_seconds": 0.1,
    "workers": 1,
}


def check(path: Path, last: int) -> tuple[int, bool]:
    """Returns the step that the run would resume from, and whether a save was under way."""
    run = competitor.Run(path)
    memory = Ring(SETTINGS["memory_size"], run.pipeline.size, run.pipeline.scale.size)
    if (found := recover(run, memory)) is None:
        assert last == 0
        return 0, True
    summary = found.manifest["summary"]
    assert not found.notes and not run.notes, found.notes + run.notes
    assert summary["steps"] >= last and memory.transitions == summary["memory"]
    assert found.arrays["head0.updates"] == summary["updates"]
    numbers = [row["episode"] for row in tables.read(path / tables.EPISODES)]
    assert numbers == list(range(1, len(numbers) + 1)) and len(numbers) >= summary["episodes"]
    for file in path.rglob("*.agent"):
        competitor.load(file)
    named = set().union(*map(files_of, run.manifests()[0]))
    stray = [f for f in path.glob("checkpoint/*.safetensors") if f.name not in named]
    return summary["steps"], bool(stray or list(path.rglob("*.partial")))


def kills(path: Path, count: int, most_seconds: float) -> dict[str, int]:
    rng, seen, step = random.Random(0), Counter(), 0
    env = f"{SLOW_SIMS}:Sleeper"
    with farm(env, 3) as (address, _):
        for _ in range(count):
            if not (trainer := os.fork()):
                try:
                    place = {"resume": path} if (path / "run.json").exists() else {"out": path}
                    options = {"farm": address, "env_args": {"seconds": 0}, "quiet": True}
                    competitor.train(env, **place, **options, **SETTINGS)
                except BaseException as error:
                    print(repr(error), flush=True)
                finally:
                    os._exit(1)
            time.sleep(rng.uniform(0, most_seconds))
            os.kill(trainer, signal.SIGKILL)
            assert os.waitstatus_to_exitcode(os.waitpid(trainer, 0)[1]) == -signal.SIGKILL
            before = step
            step, saving = check(path, step) if (path / "run.json").exists() else (0, False)
            seen.update(kills=1, left_a_save_unfinished=saving, had_saved_progress=step > before)
        status = competitor.train(resume=path, steps=step + 100, quiet=True).status()
    assert (status["state"], status["steps"]) == ("finished", step + 100)
    return {**seen, "steps": step}


def main() -> None:
    options = parser(__doc__, "kills")
    options.add_argument("--kills", type=int, default=200)
    options.add_argument("--seconds", type=float, default=1.0, help="the longest life of a trainer")
    a = options.parse_args()
    shutil.rmtree(a.out / "run", ignore_errors=True)
    print(json.dumps(kills(a.out / "run", a.kills, a.seconds)))


if __name__ == "__main__":
    main()
