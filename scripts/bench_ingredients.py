"""What each ingredient is worth: the early score with that one setting changed."""

import statistics
from pathlib import Path

import measuring

import competitor

FRAMES = 40_000
VALIDATIONS = 4
CHANGES = {
    "the defaults": (),
    "one plain value, the lower of two": ("--quantiles", 1, "--dropped-quantiles", 1),
    "no reward centring": ("--no-centre-rewards",),
    "uniform replay": ("--recency", 0),
    "the newest actor, not an average": ("--averaging", 0),
    "no LayerNorm": ("--no-layer-norm",),
    "three heads": ("--heads", 3),
}


def early_score(task: str, run: Path, *words: object) -> dict[str, float]:
    """The mean of the validations after the first, which comes before much is learnt."""
    steps = FRAMES // 2
    plan = "--steps", steps, "--validate-interval", steps // VALIDATIONS, "--validate-episodes", 2
    seconds = measuring.train_afresh(measuring.env_id(task), run, *plan, "--ace", 0, *words)
    done = competitor.Run(run)
    scores = [done.agent(step).score for step in done.snapshots[1:]]
    return {"score": statistics.fmean(scores), "seconds": seconds}


def main() -> None:
    parser = measuring.parser(__doc__, "ingredients")
    parser.add_argument("--tasks", nargs="+", choices=measuring.WALKERS, default=measuring.WALKERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[41])
    options = parser.parse_args()
    results = measuring.Results(options.out)
    table: dict[str, list[dict[str, float]]] = {name: [] for name in CHANGES}
    for seed in options.seeds:
        for task in options.tasks:
            for name, words in CHANGES.items():
                job = task, options.out / "run", "--seed", seed, *words
                table[name].append(results.once(f"{name}/{task}/{seed}", early_score, *job))
    for name, row in table.items():
        score, seconds = (statistics.fmean(got[key] for got in row) for key in ("score", "seconds"))
        each = " ".join(f"{got['score']:5.0f}" for got in row)
        print(f"{name:36}{score:6.0f} in {seconds:3.0f} s   ({each})")


if __name__ == "__main__":
    main()
