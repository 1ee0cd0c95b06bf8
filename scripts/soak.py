"""Trains a leaking Hopper on three farms, with a fault every few seconds, and then checks all.

Every transition in the run's memory is played again in a fresh simulator, and must come out equal.
"""

import json
import os
import random
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from measuring import SLOW_SIMS, parser
from testbed import free_port, program, wait_for

import competitor
from competitor.memory.ring import START, Ring
from competitor.runs import tables
from competitor.runs.recovery import recover
from envfarm import Farmer, fastenv
from envfarm.envs import catalogue

ENV = f"{SLOW_SIMS}:FlakyHopper"
FARMS, CAPACITY = 3, 2
FAULTS = {
    **dict.fromkeys(("raise", "segfault", "nan", "kill worker", "babble"), 4),
    **dict.fromkeys(("hang", "freeze worker"), 2),
    **dict.fromkeys(("kill farm", "leave list"), 1),
}


class Soak:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listed, self.key, self.run = (folder / n for n in ("farms.txt", "farm.key", "run"))
        self.ports = [free_port() for _ in range(FARMS)]
        self.write_list(self.ports)
        self.envfarm("keygen", self.key)
        options = ["--env-arg", f"folder={folder}", "--step-timeout", 5, "--recycle-memory", 100]
        self.envfarm("up", self.listed, "--env", ENV, "--key-file", self.key, *options)
        records = (folder / "state").rglob("farm.json")
        self.keepers = [psutil.Process(json.loads(file.read_text())["pid"]) for file in records]
        self.farmer = Farmer([f"localhost:{port}" for port in self.ports], self.key)
        self.seen: set[psutil.Process] = set(self.keepers)

    def envfarm(self, *words: object) -> None:
        variables = os.environ | {"XDG_STATE_HOME": str(self.folder / "state")}
        subprocess.run([program("envfarm"), *map(str, words)], check=True, env=variables)

    def write_list(self, ports: list[int]) -> None:
        self.listed.write_text("".join(f"localhost:{port} {CAPACITY}\n" for port in ports))

    def inject(self, fault: str, rng: random.Random) -> None:
        farms = [farm for keeper in self.keepers for farm in keeper.children()]
        workers = [worker for farm in farms for worker in farm.children()]
        self.seen |= {*farms, *workers}
        self.write_list(rng.sample(self.ports, FARMS - (fault == "leave list")))
        if fault in ("kill worker", "kill farm"):
            rng.choice(workers if fault == "kill worker" else farms).kill()
        elif fault == "freeze worker":
            rng.choice(workers).suspend()
        elif fault == "babble":
            with socket.create_connection(("127.0.0.1", rng.choice(self.ports)), 5) as peer:
                peer.sendall(rng.randbytes(1000))
        elif fault != "leave list":
            (self.folder / "next").write_text(fault)
            (self.folder / "next").rename(self.folder / "fault")

    def leased(self) -> int:
        return sum(farm.get("leased", 0) for farm in self.farmer.status())

    def torment(self, trainer: psutil.Process, seconds: float, every: float) -> dict[str, Any]:
        rng, faults, memory = random.Random(0), Counter(), []
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(rng.uniform(0.5, 1.5) * every)
            [fault] = rng.choices(list(FAULTS), list(FAULTS.values()))
            with suppress(psutil.NoSuchProcess, ConnectionError, IndexError):  # it was down already
                self.inject(fault, rng)
                faults[fault] += 1
            farms = sum(farm.get("memory", 0) for farm in self.farmer.status())
            memory.append((trainer.memory_info().rss / 1e6, farms / 1e6, trainer.num_fds()))
        self.write_list(self.ports)
        wait_for(lambda: self.leased() == FARMS * CAPACITY)  # so no slot was lost
        thirds = np.array_split(np.array(memory), 3)
        names = ("trainer_mb", "farms_mb", "trainer_files")
        levels = {n: [round(part[:, i].mean()) for part in thirds] for i, n in enumerate(names)}
        return {"injected": dict(faults), "by_thirds": levels}


def replay(run: competitor.Run, seeds: set[int]) -> dict[str, int]:
    memory = Ring(run.config.run.memory_size, run.pipeline.size, run.pipeline.scale.size)
    recover(run, memory)
    rows = memory.rows(0, memory.written)
    following = {int(before): row for row, before in enumerate(rows["previous"])}
    env = fastenv(catalogue.make(f"{SLOW_SIMS}:SlowHopper", {"seconds": 0})[0], run.pipeline.skip)
    by_first_frame = {env.reset(seed=seed)[0].tobytes(): seed for seed in seeds}
    right = 0
    for row in np.flatnonzero(rows["previous"] == START):
        env.reset(seed=by_first_frame[rows["frame"][row].tobytes()])
        while row := following.get(row):
            frame, reward, fell, _, _ = env.step(rows["action"][row])
            stored = rows["frame"][row].tobytes(), rows["reward"][row], rows["terminal"][row]
            right += stored == (frame.tobytes(), np.float32(reward), fell)
    return {"transitions": memory.transitions, "wrong_transitions": memory.transitions - right}


def soak(folder: Path, seconds: float, every: float) -> dict[str, Any]:
    site = Soak(folder)
    words = [ENV, "--out", site.run, "--farm", site.listed, "--key-file", site.key]
    words += ["--action-repeat", 2]
    try:
        with open(folder / "train.log", "w") as log:
            trainer = psutil.Popen([program("competitor"), "train", *map(str, words)], stdout=log)
        try:
            wait_for((site.run / "live.json").exists)
            result = site.torment(trainer, seconds, every)
        finally:
            trainer.terminate()
        if trainer.wait(60) != 128 + signal.SIGTERM:
            sys.exit(f"The trainer failed. See {folder / 'train.log'}.")
        wait_for(lambda: site.leased() == 0)
        site.seen |= {p for keeper in site.keepers for p in keeper.children(recursive=True)}
    finally:
        site.envfarm("down", site.listed)
    run = competitor.Run(site.run)
    episodes = tables.read(site.run / tables.EPISODES)
    whole = [row["real_return"] for row in episodes if row["end"] in ("fell", "timed out")]
    return result | {
        "leftover_processes": sum(map(_is_alive, psutil.wait_procs(site.seen, 5)[1])),
        "processes": len(site.seen),
        "endings": dict(Counter(row["end"] for row in episodes)),
        "first_and_last_20_returns": [statistics.fmean(part) for part in (whole[:20], whole[-20:])],
        **{name: run.status()[name] for name in ("steps", "faults", "best_score")},
        **replay(run, set(map(int, (folder / "seeds").read_text().split()))),
    }


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    options = parser(__doc__, "soak")
    options.add_argument("--minutes", type=float, default=30)
    options.add_argument("--every", type=float, default=3, help="seconds between faults")
    a = options.parse_args()
    folder = (a.out / "soak").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    result = soak(folder, a.minutes * 60, a.every)
    print(json.dumps(result, indent=1))
    sys.exit(bool(result["wrong_transitions"] or result["leftover_processes"]))


if __name__ == "__main__":
    main()
