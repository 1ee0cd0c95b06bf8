"""Work through a queue of training runs, and add each one's curve to a file of results.

A line of the queue is what follows `competitor train`, without --out. The queue is read again after
each run, so it may be edited meanwhile. A run that was stopped resumes.
"""

import hashlib
import json
import resource
import shlex
from pathlib import Path
from typing import Any

import measuring
import numpy as np

import competitor
from competitor.runs import tables

RESULTS = Path(__file__).with_name("bench_hard_results.jsonl")
FIRST_UNSEEN = 500_000
UNSEEN = "mean", "falls", "solved", "ever_solved"


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def score_unseen(source: Path, episodes: int) -> dict[str, Any]:
    unseen = competitor.evaluate(source, episodes=episodes, seed=FIRST_UNSEEN)
    kept = {n: round(unseen[n], 2) for n in UNSEEN if n in unseen}
    if unseen["score_by"] != "return":
        kept |= {"score_by": unseen["score_by"], "scores": np.round(unseen["scores"], 1).tolist()}
    return kept


def measure(line: str, run: Path, episodes: int) -> dict[str, Any]:
    resumed, before = (run / "checkpoint.json").exists(), cpu_seconds()
    if resumed:
        measuring.train("--resume", run)
    else:
        task, *words = shlex.split(line)
        measuring.train_afresh(task, run, *words)
    cpu = None if resumed else round(cpu_seconds() - before)
    status, names = competitor.Run(run).status(), ("steps", "seconds", "actor", "solved")
    rows = tables.read(run / tables.VALIDATIONS)
    return {
        "line": line,
        "run": run.name,
        "cpu_seconds": cpu,
        **{name: status[name] for name in ("seconds", "steps", "updates")},
        "unseen": score_unseen(run, episodes),
        "episodes": episodes,
        "curve": {
            name: [round(float(row[name]), 2) for row in rows]
            for name in names
            if rows[0][name] not in (None, "")
        },
        **measuring.machine(),
    }


def main() -> None:
    parser = measuring.parser(__doc__, "hard")
    parser.add_argument("queue", type=Path)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--episodes", type=int, default=measuring.UNSEEN_EPISODES)
    options = parser.parse_args()
    options.results.touch()
    while True:
        done = {json.loads(row)["line"] for row in options.results.read_text().splitlines()}
        lines = (line.strip() for line in options.queue.read_text().splitlines())
        if not (line := next((line for line in lines if line and line not in done), None)):
            return
        run = options.out / hashlib.sha256(line.encode()).hexdigest()[:8]
        result = json.dumps(measure(line, run, options.episodes))
        with options.results.open("a") as file:
            print(result, file=file)
        print(result, flush=True)


if __name__ == "__main__":
    main()
