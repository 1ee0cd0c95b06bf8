"""How many slow simulators one trainer can use, and how much sooner they reach a score.

`rate` has real workers, and needs 50 MB for each. `stand-ins` has farms that only speak the
protocol. `score` mostly sleeps: a run with two workers takes about 15 minutes.
"""

import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
from measuring import SLOW_SIMS, Results, cpu_seconds, farm, parser, serving, train_afresh

import competitor

STEP_SECONDS = 0.04
STEP_BYTES = 4 * (41 + 18 + 1)  # a frame, an action and a reward
STAND_INS = 250  # on one farm


def rate(run: Path, workers: int, seconds: float, real: bool, flags: list[str]) -> dict[str, Any]:
    env, script = f"{SLOW_SIMS}:Sleeper", SLOW_SIMS.with_name("stand_in_farm.py")
    sizes = [min(STAND_INS, workers - first) for first in range(0, workers, STAND_INS)]
    with ExitStack() as held:
        starts = [farm(env, workers)] if real else [serving(script, size) for size in sizes]
        addresses, servers = zip(*map(held.enter_context, starts), strict=True)
        run.mkdir(parents=True)
        (run / "farms.txt").write_text("\n".join(addresses))
        words = [env, "--out", run / "run", "--farm", run / "farms.txt", "--steps", 1e8]
        words += ["--validate-episodes", 0, "--algo", "ddpg", *flags]
        command = [sys.executable, "-m", "competitor", "train", *map(str, words)]
        process = held.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        held.callback(process.terminate)
        run /= "run"
        while not (run / "live.json").exists() or competitor.Run(run).status()["seconds"] < 15:
            time.sleep(1)
        before = _reading(run, psutil.Process(process.pid), servers)
        time.sleep(seconds)
        after = _reading(run, psutil.Process(process.pid), servers)
    used = {name: after[name] - before[name] for name in after}
    steps = used["steps"]
    figures = {
        "steps_per_second": steps / used["seconds"],
        "share_of_ideal": steps / used["seconds"] / (workers / STEP_SECONDS),
        "updates_per_second": used["updates"] / used["seconds"],
        "bytes_to_transitions": used["bytes"] / steps / STEP_BYTES,
        **{f"{n}_us": used[n] / steps * 1e6 for n in ("lanes", "loop", "farm", "workers")},
    }
    return {name: round(value, 2) for name, value in figures.items()}


def _reading(run: Path, trainer: psutil.Process, servers: Any) -> dict[str, float]:
    """The loop's time is by the clock, so it includes its waits for a core."""
    status = competitor.Run(run).status()
    threads = (thread.id for thread in trainer.threads() if thread.id != trainer.pid)
    return {
        **{name: status[name] for name in ("steps", "updates", "seconds")},
        "bytes": psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
        "lanes": sum(_lane_seconds(Path(f"/proc/{trainer.pid}/task/{n}")) for n in threads),
        "loop": status["time"]["collecting"],
        "farm": cpu_seconds(*servers),
        "workers": cpu_seconds(*(child for server in servers for child in server.children())),
    }


def _lane_seconds(thread: Path) -> float:
    """Finer than the clock ticks that psutil counts. The kernel's threads come and go."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if not (thread / "comm").read_text().startswith("kernel"):
            return int((thread / "schedstat").read_text().split()[0]) / 1e9
    return 0


def score(run: Path, workers: int, target: float, seed: int, flags: list[str]) -> dict[str, Any]:
    env = f"{SLOW_SIMS}:SlowHopper"
    with farm(env, workers) as (address, _):
        words = ["--farm", address, "--action-repeat", 2, "--seed", seed]  # Hopper's preset
        seconds = train_afresh(env, run, *words, "--target-reward", target, *flags)
    status = competitor.Run(run).status()
    return {"seconds": seconds, "steps": status["steps"], "validated": status["best_score"]}


def main() -> None:
    options = parser(__doc__, "scale")
    options.add_argument("part", choices=("rate", "stand-ins", "score"))
    options.add_argument("--workers", type=int, nargs="+")
    options.add_argument("--target", type=float, default=2000)
    options.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options.add_argument("--seconds", type=float, default=30)
    options.add_argument("--flags", default="", help="further flags of `competitor train`")
    a = options.parse_args()
    results, flags = Results(a.out), a.flags.split()
    for n in a.workers or {"rate": [128], "stand-ins": [1000], "score": [32, 2]}[a.part]:
        for seed in a.seeds if a.part == "score" else ():
            name = " ".join([f"score-{n}-{seed}", *flags])
            results.once(name, score, a.out / f"score-{n}-{seed}", n, a.target, seed, flags)
        if a.part != "score":
            run, name = a.out / f"rate-{time.time_ns()}", " ".join([a.part, str(n), *flags])
            results.once(name, rate, run, n, a.seconds, a.part == "rate", flags)


if __name__ == "__main__":
    main()
