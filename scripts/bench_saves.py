"""How long saves hold up a real run with a full 2 GB memory, and how far they raise its peak."""

import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from measuring import SLOW_SIMS, Results, parser

import competitor
from competitor.memory.ring import Ring
from competitor.runs.checkpoints import Checkpoints
from competitor.training import loop

FEATURES, ROWS = 480, 1_000_000
ENV = {"env": f"{SLOW_SIMS}:Sleeper", "env_args": {"seconds": 0, "features": FEATURES}}


def fill(run: competitor.Run) -> None:
    memory = Ring(ROWS, FEATURES, 18)
    checkpoints = Checkpoints(run, memory)
    manifest, arrays = checkpoints.load()
    frames = np.random.default_rng(0).random((1000, FEATURES), np.float32)
    while memory.written < ROWS:
        memory.extend(memory.begin(frames[0]), frames[:, :18], frames[:, 0], frames, False)
    content = {name: manifest[name] for name in ("state", "summary", "validation", "pace", "rng")}
    checkpoints.save(content, arrays)


def measure(path: Path, seconds: float) -> dict[str, Any]:
    shutil.rmtree(path, ignore_errors=True)
    fill(competitor.train(**ENV, out=path, steps=3000, validate_episodes=0, quiet=True))
    saves, spills, before = [], [], []

    def timed(function: Any, times: list[float]) -> Any:
        def call(*arguments: Any) -> None:
            if not before:  # all is loaded, and nothing saved yet
                Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
                before.append(psutil.Process().memory_info().rss)
            began = time.monotonic()
            function(*arguments)
            times.append(time.monotonic() - began)

        return call

    loop.Trainer._save = timed(loop.Trainer._save, saves)
    Checkpoints.spill = timed(Checkpoints.spill, spills)
    run = competitor.train(resume=path, steps=1e9, time_limit=seconds, quiet=True)
    steps = run.status()["steps"]
    shutil.rmtree(path)
    return {
        "memory_gb": Ring(1, FEATURES, 18).row_bytes * ROWS / 1e9,
        "steps": steps,
        "save_seconds": saves,
        "longest_spill_seconds": max(spills),
        "share_of_time": sum(saves + spills) / seconds,
        "resident_gb": before[0] / 1e9,
        "peak_rise": _peak() / before[0] - 1,
    }


def _peak() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


def main() -> None:
    options = parser(__doc__, "saves")
    options.add_argument("--seconds", type=float, default=135, help="past one periodic save")
    a = options.parse_args()
    print(Results(a.out).once("saves", measure, a.out / "run", a.seconds))


if __name__ == "__main__":
    main()
