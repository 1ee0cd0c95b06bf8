"""Trains a recipe on the twin, or scores an agent, and adds a line to bench_twin_results.jsonl.

    bench_twin_learning.py train NAME RUN --config RECIPE.toml [more of `competitor train`]
    bench_twin_learning.py score NAME RUN|AGENT --engine opensim --seed 0 --episodes 5
    bench_twin_learning.py ship NAME,NAME RUN --config RECIPE.toml

`ship` puts the run's best agent in the zoo, with its recipe, and those lines as its card.
Scores are of the task as it is judged, with none of the settings that only help training. Recipes
are compared on the seeds from TUNING_SEED, so that those from 0 stay unseen.
"""

import argparse
import csv
import json
import os
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

import measuring

import competitor
from competitor import storage, zoo

RESULTS = Path(__file__).with_name("bench_twin_results.jsonl")
TUNING_SEED, TUNING_EPISODES = 5000, 50
TASK_ARGUMENTS = ("difficulty", "max_obstacles", "model", "prosthetic")


def cpu_seconds() -> float:
    """Of this process, and of those that it has started and seen end."""
    return sum(os.times()[:4])


def score(
    source: str,
    seed: int,
    episodes: int,
    pick: str | None = None,
    workers: int = 1,
    look_ahead: int | None = None,
    **args: Any,
) -> dict[str, Any]:
    trained = competitor.load(source).task.args
    start = cpu_seconds()
    found = competitor.evaluate(
        source,
        episodes=episodes,
        seed=seed,
        pick=pick,
        env_args=args,
        workers=workers,
        look_ahead=look_ahead,
    )
    return {
        "agent": found["agent"].rpartition(": ")[2],
        "args": {key: trained[key] for key in TASK_ARGUMENTS if key in trained} | args,
        **({} if look_ahead is None else {"look_ahead": look_ahead}),
        "first_seed": seed,
        "mean": round(found["mean"], 2),
        "std": round(found["std"], 2),
        **{key: found[key] for key in ("falls", "faults", "actors")},
        "returns": [round(value, 1) for value in found["returns"]] if episodes <= 20 else episodes,
        "cpu_seconds": round(cpu_seconds() - start),
    }


def train(run: str, recipe: Path, words: list[str]) -> dict[str, Any]:
    """A run that exists is resumed, and the costs are then those since `from_step`."""
    before = competitor.Run(run).status()["steps"] if os.path.exists(run) else 0
    start = cpu_seconds()
    source = ("--resume", run) if before else ("--config", recipe, "--out", run)
    seconds = measuring.train(*source, *words)
    cpu = cpu_seconds() - start
    with Path(run, "validations.csv").open() as table:
        curve = {row["steps"]: round(float(row["actor"]), 1) for row in csv.DictReader(table)}
    curve = {step: value for step, value in curve.items() if int(step) > before}
    status = competitor.Run(run).status()
    return {
        "recipe": tomllib.loads(recipe.read_text()),
        "flags": words,
        "from_step": before,
        **{key: status[key] for key in ("steps", "updates")},
        "cpu_seconds": round(cpu),
        "wall_seconds": round(seconds),
        "validations": curve,
        "score": score(run, TUNING_SEED, TUNING_EPISODES),
    }


def ship(names: list[str], run: str, recipe: Path, results: Path, variant: str | None) -> None:
    """A `variant` of a task keeps its difficulty, and has that word after its name."""
    agent = competitor.load(run)
    args = {"difficulty": agent.task.args["difficulty"]} if variant else {}
    agent.task, agent.score = replace(agent.task, args=args), None  # the stock task, on OpenSim
    folder = Path(zoo.__file__).with_name("-".join(filter(None, (agent.task.id, variant))))
    folder.mkdir(exist_ok=True)
    agent.save(folder / zoo.AGENT)
    shutil.copyfile(recipe, folder / zoo.RECIPE)
    lines = [line for line in map(json.loads, results.open()) if line["name"] in names]
    storage.write_json(folder / zoo.CARD, "zoo card", {"agent": str(agent), "results": lines})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    commands = parser.add_subparsers(dest="command", required=True)
    training, scoring, shipping = map(commands.add_parser, ("train", "score", "ship"))
    for command in (training, scoring, shipping):
        command.add_argument("name", help="of the line")
        command.add_argument("run")
    for command in (training, shipping):
        command.add_argument("--config", type=Path, required=True)
    shipping.add_argument("--variant")
    scoring.add_argument("--engine", choices=("opensim", "twin"), default="opensim")
    scoring.add_argument("--seed", type=int, default=0)
    scoring.add_argument("--episodes", type=int, default=5)
    scoring.add_argument("--obstacles", type=int)
    scoring.add_argument("--pick")
    scoring.add_argument("--look-ahead", type=int)
    scoring.add_argument("--workers", type=int, default=1)
    options, words = parser.parse_known_args()
    if options.command == "train":
        line = train(options.run, options.config, words)
    elif words:
        parser.error(f"unrecognized arguments: {' '.join(words)}")
    elif options.command == "ship":
        return ship(
            options.name.split(","), options.run, options.config, options.results, options.variant
        )
    else:
        args = {} if options.obstacles is None else {"max_obstacles": options.obstacles}
        played = options.run, options.seed, options.episodes, options.pick, options.workers
        line = score(*played, options.look_ahead, engine=options.engine, **args)
    text = json.dumps({"name": options.name, **line})
    print(text)
    with options.results.open("a") as file:
        print(text, file=file)


if __name__ == "__main__":
    main()
