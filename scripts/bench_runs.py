"""Times `competitor runs` on a tree of 500 copies of one run, beside the program's own start."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import competitor

GROUPS, SEEDS = 50, 10


def seconds(*words: object) -> float:
    times = []
    for _ in range(3):
        began = time.monotonic()
        command = [sys.executable, "-m", "competitor", *map(str, words)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.monotonic() - began)
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = competitor.train("HopperBulletEnv-v0", Path(folder, "one"), steps=200, quiet=True)
        for number in range(GROUPS * SEEDS):
            copy = Path(folder, f"tree/{number // SEEDS}/seed-{number % SEEDS}")
            shutil.copytree(run.path, copy, ignore=shutil.ignore_patterns("*.safetensors"))
        one, many = seconds("runs", run.path), seconds("runs", Path(folder, "tree"))
    print(
        f"1 run: {one:.2f} s. {GROUPS * SEEDS} runs: {many:.2f} s, or {many / one:.1f} times that."
    )


if __name__ == "__main__":
    main()
