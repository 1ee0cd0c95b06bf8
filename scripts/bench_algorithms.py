"""The learners beyond DDPG's walkers: each part is a row of the table in docs/algorithms.md.

`cartpole`, `atari` and `priorities` are timed, and need a quiet machine. `reach` needs panda-gym,
which pins an older NumPy than it needs: pip install --no-deps panda-gym scipy
"""

import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from measuring import Results, parser, race, train_afresh

import competitor
from competitor.memory.priorities import Priorities
from competitor.memory.ring import Ring
from competitor.runs import tables

SEEDS = range(3)
PONG = "Atari/Pong-v0"


def peer(*words: object) -> Any:
    script = Path(__file__).with_name("dqn_peer.py")
    done = subprocess.run(
        [sys.executable, script, *map(str, words)], capture_output=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def cartpole(results: Results, out: Path) -> None:
    to_475 = partial(race, "CartPole-v1", out / "cartpole", 475, 100_000, ceiling=500)
    for seed in SEEDS:
        for algo in ("dqn", "soft-q", "pg", "ddpg"):
            results.once(f"cartpole {algo} {seed}", to_475, "--algo", algo, "--seed", seed)
        results.once(f"cartpole sb3 {seed}", peer, "cartpole", seed)


def _solved(env: str, run: Path, *words: object) -> float:
    train_afresh(env, run, *words, "--ace", 0, "--run-ahead", 1, "--workers", 1)
    return competitor.evaluate(run, episodes=100, pick="latest", workers=1)["solved"]


def _with_and_without(results: Results, env: str, run: Path, *words: object) -> None:
    for seed in SEEDS:
        for kind in ("future", "final", "none"):
            more = "--hindsight", kind, "--seed", seed, "--n-step", 1, "--discount", 0.95
            results.once(f"{run.name} {kind} {seed}", _solved, env, run, *words, *more)


def bits(results: Results, out: Path) -> None:
    _with_and_without(results, "BitFlip-v0", out / "bits", "--steps", 15_000)


def reach(results: Results, out: Path) -> None:
    _with_and_without(results, "panda_gym:PandaReach-v3", out / "reach", "--steps", 6000)


def _grid(run: Path, goals: list[int], steps: int, *words: object) -> dict[str, float]:
    """The mean return of its training episodes, and the share that it solves in the end."""
    tasks = json.dumps([{"goal": goal} for goal in goals])
    small = "--hidden 64 --layers 1 --batch-size 64 --ace 0 --workers 1 --normaliser-steps 0"
    train_afresh(
        "Grid-v0", run, "--env-arg", f"task_args={tasks}", "--steps", steps, *small.split(), *words
    )
    rows = tables.read(run / tables.EPISODES)
    solved = competitor.evaluate(run, episodes=8 * len(goals), pick="latest", workers=1)["solved"]
    return {"return": statistics.fmean(r["real_return"] for r in rows), "solved": solved}


def distral(results: Results, out: Path, steps: int = 5000) -> None:
    """`steps` are for each task."""
    goals, alone = [0, 1, 2, 3], ("--algo", "soft-q", "--n-step", 1)
    for seed in SEEDS:
        for columns in (1, 2):
            run, words = out / f"distral-{columns}-{seed}", ("--columns", columns, "--seed", seed)
            results.once(run.name, _grid, run, goals, 4 * steps, "--algo", "distral", *words)
            results.once(
                f"new from {run.name}", _grid, out / "new", [5], steps, "--init-from", run, *words
            )
        for goal in (*goals, 5):
            run = out / f"soft-q-{goal}-{seed}"
            results.once(run.name, _grid, run, [goal], steps, *alone, "--seed", seed)


def _priority_cost(capacity: int) -> float:
    """Microseconds to draw and judge a batch of 128, eight at a time as a run does."""
    ring, rng, frames = Ring(capacity, 1, 1), np.random.default_rng(0), np.zeros((1000, 1))
    while ring.written < capacity:
        ring.extend(ring.begin(frames[0]), frames, frames[:, 0], frames, False)
    priorities, times = Priorities(ring, 0.6), []
    for _ in range(500):
        began = time.perf_counter()
        rows, _ = priorities.draw((8, 128), 1, 0.4, rng)
        priorities.judge(rows, rng.random(rows.shape))
        times.append(time.perf_counter() - began)
    return statistics.median(times) / 8 * 1e6


def priorities(results: Results, out: Path) -> None:
    for capacity in (100_000, 1_000_000):
        results.once(f"priorities {capacity}", _priority_cost, capacity)


def _pixel_memory() -> float:
    """GB by which this process grows."""
    before = psutil.Process().memory_info().rss
    ring, frames = Ring(100_000, 84 * 84, 6, np.uint8), np.ones((999, 84 * 84), np.uint8)
    while ring.written < ring.capacity:
        ring.extend(ring.begin(frames[0]), frames[:, :6], frames[:, 0], frames, False)
    ring.gather(ring.draw((8, 32), 4, 1, 0.99, np.random.default_rng(0)))
    return (psutil.Process().memory_info().rss - before) / 1e9


def _pong_speed(run: Path, steps: int) -> float:
    """Emulator frames a second, from the first episode's end, in a run that hardly explores."""
    plain = (
        "--no-double --no-dueling --n-step 1 --epsilon-steps 1 --warmup 200 --validate-episodes 0"
    )
    train_afresh(PONG, run, "--steps", steps, *plain.split(), "--workers", 1, "--threads", 2)
    first, *_, last = tables.read(run / tables.EPISODES)
    return 4 * (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def atari(results: Results, out: Path) -> None:
    results.once("pixel memory", _pixel_memory)
    for turn in range(3):
        results.once(f"pong ours {turn}", _pong_speed, out / "pong", 2700)
        results.once(f"pong sb3 {turn}", peer, "pong", 1200)


def main() -> None:
    parts = {part.__name__: part for part in (cartpole, bits, reach, distral, priorities, atari)}
    options = parser(__doc__, "algorithms")
    options.add_argument("parts", nargs="+", choices=parts)
    a = options.parse_args()
    for name in a.parts:
        parts[name](Results(a.out / name), a.out / name)


if __name__ == "__main__":
    main()
