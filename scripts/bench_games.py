"""Trains a game's recipe, plays its agent in matches, and adds a line to bench_games_results.jsonl.

    bench_games.py NAME RUN RECIPE.toml --against built-in --episodes 1000 [more of `train`]

Among those to play against, `early` is the run's first snapshot. A run that exists is resumed.
With `--game`, the agent's ONNX export is rehearsed there instead, deciding at every frame.
`bench_twin_learning.py --results scripts/bench_games_results.jsonl ship` puts an agent in the zoo.
"""

import argparse
import json
import os
import tomllib
from pathlib import Path

import measuring

import competitor
import submissions
from competitor.runs import tables

RESULTS = Path(__file__).with_name("bench_games_results.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("name", help="of the line")
    parser.add_argument("run")
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--against", nargs="+", required=True, metavar="WHO")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--pick", default="best", help="which of the run's agents")
    parser.add_argument("--game", metavar="ID")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options, words = parser.parse_known_args()
    new = "--config", options.recipe, "--out", options.run
    measuring.train(*(("--resume", options.run) if os.path.exists(options.run) else new), *words)
    run, matches = competitor.Run(options.run), {}
    agent = run.agent_path(options.pick)
    if options.game:
        entry = {"env": options.game, "action_repeat": 1, "format": "onnx", "episodes": 1}
        submissions.export(agent, out := f"{run.path}.export", overwrite=True, **entry)
    for who in options.against:
        opponent = run.agent_path(run.snapshots[0]) if who == "early" else who
        if options.game:
            found = submissions.rehearse(out, opponent=opponent, episodes=options.episodes)
            matches[who] = {"roles": found["game"]["roles"], "lengths": found["lengths"]}
        else:
            found = competitor.match(agent, opponent, episodes=options.episodes)
            matches[who] = {name: found[name] for name in ("mean", "std", "roles")}
    rows = tables.read(run.path / tables.VALIDATIONS)
    line = {
        "name": options.name,
        "recipe": tomllib.loads(options.recipe.read_text()),
        "flags": words,
        **{name: run.status()[name] for name in ("steps", "updates", "seconds")},
        "agent": str(competitor.load(agent)),
        "validations": {row["steps"]: round(row["actor"], 2) for row in rows},
        "matches": matches,
        **measuring.machine(),
    }
    print(text := json.dumps(line))
    with options.results.open("a") as file:
        print(text, file=file)


if __name__ == "__main__":
    main()
