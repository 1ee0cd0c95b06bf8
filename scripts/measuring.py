"""What the benchmarks share: a file of results that lets them resume, and timed runs."""

import argparse
import hashlib
import json
import math
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import psutil

import competitor
from competitor import storage
from envfarm.limits import cores

WALKERS = ("Hopper", "Walker2D", "HalfCheetah", "Ant")
SLOW_SIMS = Path(__file__).with_name("slow_sims.py")
UNSEEN_EPISODES = 20  # on seeds from 0, which training and validation never use


def env_id(walker: str) -> str:
    return f"{walker}BulletEnv-v0"


def parser(doc: str, name: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=doc.partition("\n")[0])
    options.add_argument(
        "--out",
        type=Path,
        default=Path("runs/bench") / name,
        help="what is measured here already is not measured again (default: %(default)s)",
    )
    return options


class Results:
    """Measurements by name, in `results.json`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "results.json"
        self.values = json.loads(self._path.read_text()) if self._path.exists() else {}
        if self.once("machine", machine) != machine() or self.once("source", _source) != _source():
            sys.exit(f"{folder} was measured on another machine or release. Give another --out.")

    def once(self, name: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self.values:
            self.put(name, measure(*arguments))
            print(f"{name}: {json.dumps(self.values[name])[:200]}", flush=True)
        return self.values[name]

    def put(self, name: str, value: Any) -> None:
        self.values[name] = value
        storage.replace(self._path, json.dumps(self.values, indent=1).encode())


def machine() -> dict[str, Any]:
    names = [platform.processor() or platform.machine()]
    if os.path.exists("/proc/cpuinfo"):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        names += [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {"processor": names[-1], "cores": cores()}


def _source() -> str:
    root = Path(competitor.__file__).parents[1]
    files = [
        f
        for name in ("competitor", "envfarm", "submissions")
        for f in sorted((root / name).rglob("*"))
    ]
    source = b"".join(file.read_bytes() for file in files if file.suffix in (".py", ".c"))
    return hashlib.sha256(source).hexdigest()[:12]


def train(*words: object, checkout: Path | None = None) -> float:
    """Run `competitor train`, or that of another `checkout`. Returns the seconds until its exit."""
    env = os.environ | {"PYTHONPATH": str(checkout)} if checkout else None
    start = time.monotonic()
    command = [sys.executable, "-m", "competitor", "train", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=checkout, env=env)
    return time.monotonic() - start


def train_afresh(task: str, run: Path, *words: object, checkout: Path | None = None) -> float:
    shutil.rmtree(run, ignore_errors=True)  # an interrupted measurement starts again
    return train(task, "--out", run, *words, checkout=checkout)


def race(
    task: str,
    run: Path,
    score: float,
    most_steps: int,
    *words: object,
    ceiling: float = math.inf,
    checkout: Path | None = None,
) -> dict[str, Any]:
    """Train until a validation reaches `score`, and its agent does so on unseen episodes too.

    An agent that fails there sends the run on to a better validation, and the clock runs on.
    None is better than the task's `ceiling`, so from there it goes on by 2,048 steps at a time.
    """
    run, words = run.absolute(), ("--steps", most_steps, "--target-reward", score, *words)
    seconds = train_afresh(task, run, *words, checkout=checkout)
    attempts, tried = [], b""
    while True:
        status = competitor.Run(run).status()
        best, agent = status["best_score"], competitor.Run(run).agent_path("best").read_bytes()
        if agent != tried:  # no agent gets a second draw
            unseen = competitor.evaluate(run, episodes=UNSEEN_EPISODES, seed=len(attempts) * 100)
        tried = agent
        attempts.append({"seconds": seconds, "validated": best, "unseen": unseen["score"]})
        reached = min(best, unseen["score"]) >= score
        if reached or status["steps"] >= most_steps:
            counts = {name: status[name] for name in ("steps", "updates")}
            return {"reached": reached, **attempts[-1], **counts, "attempts": attempts}
        on = (
            ("--target-reward", best + 1e-6)
            if best < ceiling
            else ("--steps", status["steps"] + 2048)
        )
        seconds += train("--resume", run, *on, checkout=checkout)


def median_seconds(races: list[dict[str, Any]]) -> float:
    """One that never got there counts as endless."""
    return statistics.median(race["seconds"] if race["reached"] else math.inf for race in races)


def geometric_mean(ratios: list[float]) -> float:
    """Unlike that of `statistics`, it takes the 0 of a race that never got there."""
    return math.prod(ratios) ** (1 / len(ratios))


def farm(env: str, capacity: int) -> AbstractContextManager[tuple[str, psutil.Process]]:
    """A farm on loopback: its address, and its process."""
    return serving("-m", "envfarm", "serve", "--env", env, "--capacity", capacity, "--port", 0)


@contextmanager
def serving(*words: object) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE) as p:
        try:
            yield re.findall(r" on (\S+),", p.stdout.readline().decode())[0], psutil.Process(p.pid)
        finally:
            p.terminate()


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
