"""Trains on an OpenSim task through a farm, and compares with random and constant actions.

Training uses the quick integrator. The scores in the end are on seeds that neither training nor the
choice of a constant has seen. It needs the extras `opensim` and `bench`. Tasks may be measured side
by side, one process each.
"""

import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import measuring
import numpy as np
import psutil
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import competitor
import competitor.tasks
from envfarm import fastenv

MINUTES = {"OsimRun-v0": 32.0, "OsimProsthetics-v0": 32.0, "OsimArm-v0": 4.0}
VALIDATION_EPISODES = {"OsimRun-v0": 3, "OsimProsthetics-v0": 1, "OsimArm-v0": 5}
QUICK = {"integrator": "euler", "integrator_accuracy": 0.05}
# The walkers are scored as their competitions did. For the arm that can take minutes an episode.
SCORING = {
    "OsimRun-v0": {"integrator": "merson", "integrator_accuracy": 1e-3},
    "OsimProsthetics-v0": {"integrator": "merson", "integrator_accuracy": 5e-5},
    "OsimArm-v0": QUICK,
}
SKIP = 4
SETTINGS = f"--action-repeat {SKIP} --warmup 1000 --updates-per-step 4 --ace 0"
EPISODES = 10
SAMPLE_SECONDS = 10


@contextmanager
def running(*words: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A module of ours as a command, which the end of the block stops as a scheduler would."""
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, words)], text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def train(task: str, run: Path, minutes: float) -> dict[str, Any]:
    shutil.rmtree(run, ignore_errors=True)
    words = [task, "--out", run, *SETTINGS.split(), "--validate-interval", 2000]
    words += ["--validate-episodes", VALIDATION_EPISODES[task]]
    words += ["--env-arg", *(f"{key}={value}" for key, value in QUICK.items())]
    serve = ("envfarm", "serve", "--env", task, "--capacity", 1, "--port", 0)
    with running(*serve, stdout=subprocess.PIPE) as farm:
        said = re.search(r" on (\S+),", farm.stdout.readline())
        if not said:
            sys.exit("The farm did not start.")
        with running("competitor", "train", *words, "--farm", said[1]) as trainer:
            samples = list(watch(farm, trainer, run, minutes))
    events = EventAccumulator(str(run / "tensorboard"), {"scalars": 0}).Reload()
    curves = {
        name: [(event.step, event.value) for event in events.Scalars(tag)]
        for name, tag in (("training", "train/train_reward"), ("validation", "validate/reward"))
    }
    return {"status": competitor.Run(run).status(), "samples": samples, **curves}


def watch(farm: Any, trainer: Any, run: Path, minutes: float) -> Iterator[dict[str, Any]]:
    start, elapsed = time.monotonic(), 0.0
    while elapsed < minutes:
        time.sleep(SAMPLE_SECONDS)
        if trainer.poll() is not None:
            sys.exit("The trainer stopped early.")
        elapsed = (time.monotonic() - start) / 60
        server = psutil.Process(farm.pid)
        workers = server.children()
        yield {
            "minutes": elapsed,
            "steps": competitor.Run(run).status()["steps"] if (run / "run.json").exists() else 0,
            "workers": [worker.pid for worker in workers],  # a new one would hide a leak
            "worker_cpu_seconds": sum(sum(worker.cpu_times()[:2]) for worker in workers),
            "farm_mb": sum(process.memory_info().rss for process in (server, *workers)) / 1e6,
            "trainer_mb": psutil.Process(trainer.pid).memory_info().rss / 1e6,
        }


def play(env: Any, act: Callable[[], np.ndarray], seeds: Iterable[int]) -> dict[str, Any]:
    returns, lengths = [], []
    for seed in seeds:
        env.reset(seed=seed)
        total, frames, over = 0.0, 0, False
        while not over:
            _, reward, fell, out_of_time, info = env.step(act())
            total, frames, over = total + reward, frames + info["frames"], fell or out_of_time
        returns.append(total)
        lengths.append(frames)
    return {"mean": statistics.fmean(returns), "returns": returns, "lengths": lengths}


def random_actions(task: str) -> dict[str, Any]:
    env = fastenv(gymnasium.make(task, **SCORING[task]), SKIP)
    env.action_space.seed(0)
    return play(env, env.action_space.sample, range(EPISODES))


def constant_action(task: str) -> dict[str, Any]:
    """The best of five levels for all muscles alike, and ten random sets of levels."""
    env = fastenv(gymnasium.make(task, **QUICK), SKIP)
    env.action_space.seed(1)
    actions = [np.full(env.action_space.shape, level) for level in np.linspace(-1, 1, 5)]
    actions += [env.action_space.sample() for _ in range(10)]
    seeds = range(1000, 1000 + VALIDATION_EPISODES[task])
    tried = [play(env, action.copy, seeds)["mean"] for action in actions]
    best = actions[int(np.argmax(tried))]
    env = fastenv(gymnasium.make(task, **SCORING[task]), SKIP)
    score = play(env, best.copy, range(episodes(task)))
    return {**score, "excitations": ((best + 1) / 2).tolist(), "tried": tried}


def agent(task: str, run: Path) -> dict[str, Any]:
    return competitor.evaluate(run, episodes=episodes(task), env_args=SCORING[task], workers=1)


def episodes(task: str) -> int:
    """Round 1 of Prosthetics draws nothing at random, so a fixed policy has only one episode."""
    return 1 if task == "OsimProsthetics-v0" else EPISODES


def main() -> None:
    parser = measuring.parser(__doc__, "opensim")
    parser.add_argument("task", choices=MINUTES)
    parser.add_argument("--minutes", type=float, help="of training (default: 32; 4 for the arm)")
    options = parser.parse_args()
    task, folder = options.task, options.out / options.task
    results = measuring.Results(folder)
    results.once("run", train, task, folder / "run", options.minutes or MINUTES[task])
    results.once("agent", agent, task, folder / "run")
    results.once("random", random_actions, task)
    results.once("constant", constant_action, task)


if __name__ == "__main__":
    main()
