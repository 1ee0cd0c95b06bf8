"""Trains across three hosts while one is killed, one is cut off and healed, and a fourth joins.

The hosts are network namespaces, started through a real sshd or a real Ray cluster. It needs root.
"""

import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measuring import SLOW_SIMS, parser
from testbed import HOME, Testbed, program, wait_for

import competitor
from competitor.runs import tables
from envfarm.limits import LINK_SECONDS

CAPACITY = 2


def drill(bed: Testbed, with_ray: bool, temp: Path) -> None:
    folder = bed.folder
    listed, key, run, code = (folder / name for name in ("farms.txt", "farm.key", "run", "code"))
    code.mkdir()
    shutil.copy(SLOW_SIMS, code)
    env = f"{code / SLOW_SIMS.name}:SlowHopper"
    how = ["--ssh", bed.ssh, "--python", sys.executable]
    if with_ray:
        how = ["--ray", f"{bed.address(HOME)}:6379"]
        bed.start_ray(HOME, 0, temp)

    def envfarm(*words: object) -> str:
        return bed.run(HOME, program("envfarm"), *words).stdout

    def up() -> None:
        asked = ["--env", env, "--env-arg", "seconds=0.005", "--sync", code, "--key-file", key]
        print(envfarm("up", listed, *how, *asked), end="")

    def add(host: int) -> None:
        if with_ray:
            bed.start_ray(host, CAPACITY, temp)
        else:
            bed.start_sshd(host)
            with open(listed, "a") as file:
                file.write(f"{bed.address(host)} {CAPACITY}\n")

    def status() -> dict:
        return competitor.Run(run).status() if (run / "live.json").exists() else {}

    def expect(event: str, hosts: int) -> None:
        began = time.monotonic()
        wait_for(lambda: status().get("simulators") == hosts * CAPACITY)
        took, before = time.monotonic() - began, status()
        time.sleep(5)
        after = status()
        speed = (after["steps"] - before["steps"]) / (after["seconds"] - before["seconds"])
        print(f"{event}: {hosts * CAPACITY} simulators after {took:.0f} s; {speed:.0f} steps/s")

    envfarm("keygen", key, "--tls")
    for host in (1, 2, 3):
        add(host)
    up()
    words = [env, "--out", run, "--farm", listed, "--key-file", key, "--action-repeat", 2]
    trainer = bed.start(HOME, "train.log", program("competitor"), "train", *words)
    expect("started", 3)
    bed.cut(1)  # first, so that it dies as in a power cut, without closing a connection
    bed.kill(1)
    expect("host 1 killed", 2)
    bed.cut(2)
    expect("host 2 cut off", 1)
    time.sleep(LINK_SECONDS / 3)
    bed.heal(2)
    if with_ray:  # which gives up on a node that was silent, and stops it
        bed.kill(2)
        (folder / "ray2.log").unlink()
        add(2)
    expect("host 2 healed", 2)
    add(4)
    if not with_ray:
        up()
    expect("host 4 joined", 3)
    print(envfarm("status", listed, "--key-file", key), end="")
    (run / "stop").touch()
    if trainer.wait(60):
        sys.exit(f"The trainer failed. See {folder / 'train.log'}.")
    print(envfarm("down", listed, *how), end="")
    ends = Counter(f"{row['farm']} {row['end']}" for row in tables.read(run / tables.EPISODES))
    final = {name: status()[name] for name in ("steps", "memory", "faults", "best_score")}
    print(json.dumps(final | {"episodes": dict(sorted(ends.items()))}, indent=1))


def main() -> None:
    options = parser(__doc__, "hosts")
    options.add_argument("launcher", choices=("ssh", "ray"))
    a = options.parse_args()
    folder = (a.out / a.launcher).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temp, Testbed(4, folder) as bed:
        drill(bed, a.launcher == "ray", Path(temp))


if __name__ == "__main__":
    main()
