"""Walker2D with and without `--mirror`, on three seeds. It counts steps, not seconds."""

import statistics
from pathlib import Path
from typing import Any

from measuring import UNSEEN_EPISODES, Results, env_id, parser, train_afresh

import competitor
from competitor.runs import tables


def measure(run: Path, seed: int, mirror: bool, steps: int) -> dict[str, Any]:
    words = ["--seed", seed, "--steps", steps, "--validate-interval", steps // 5, "--ace", 0]
    words += ["--run-ahead", 1, "--workers", 1]  # one update for each step, whatever the load
    train_afresh(env_id("Walker2D"), run, *words, *["--mirror"] * mirror)
    scores = [row["actor"] for row in tables.read(run / tables.VALIDATIONS)]
    unseen = competitor.evaluate(run, episodes=UNSEEN_EPISODES, workers=1)
    return {"validations": scores, "curve": statistics.fmean(scores), "unseen": unseen["mean"]}


def main() -> None:
    options = parser(__doc__, "mirror")
    options.add_argument("--steps", type=int, default=50_000)
    a = options.parse_args()
    results = Results(a.out)
    for seed in range(3):
        for mirror in (True, False):
            name = f"{'mirror' if mirror else 'plain'}-{seed}"
            results.once(name, measure, a.out / name, seed, mirror, a.steps)


if __name__ == "__main__":
    main()
