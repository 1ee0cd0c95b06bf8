"""Put a run of `bench_hard.py` into the zoo, and draw the curves of all that are there."""

import argparse
import json
import shlex
import shutil
import sys
from pathlib import Path

import tomli_w
from bench_hard import RESULTS, score_unseen
from matplotlib.figure import Figure

import competitor
from competitor import storage, zoo

ROOT = Path(__file__).parents[1]
HOME = ROOT / "competitor" / "zoo"


def ship(run: competitor.Run, result: dict, alone: bool) -> None:
    task, *words = shlex.split(result["line"])
    given = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    given.pop("time-limit", None)
    recipe = {name: json.loads(v) if v[0].isdigit() else v for name, v in given.items()}
    if "config" not in recipe:
        text = tomli_w.dumps({"env": task, "steps": result["steps"], **recipe})
    elif len(recipe) == 1:
        text = Path(recipe["config"]).read_text()
    else:
        sys.exit(f"{run.path} had flags beside --config. Train it from a whole recipe.")
    (folder := HOME / task).mkdir(exist_ok=True)
    if alone:
        _, step = max(zip(result["curve"]["actor"], result["curve"]["steps"], strict=True))
        run.agent(int(step)).save(folder / zoo.AGENT)
        result = result | {"unseen": score_unseen(folder / zoo.AGENT, result["episodes"])}
    else:
        shutil.copy(run.agent_path("best"), folder / zoo.AGENT)
    (folder / zoo.RECIPE).write_text(text)
    card = {"agent": str(competitor.load(folder / zoo.AGENT)), "results": [result]}
    storage.write_json(folder / zoo.CARD, "zoo card", card)


def draw() -> None:
    cards = {
        path.parent.name: storage.read_json(path, "zoo card") for path in HOME.glob("*/card.json")
    }
    results = {n: c["results"][0] for n, c in sorted(cards.items()) if "curve" in c["results"][0]}
    figure = Figure(figsize=(10, 2.3 * -(-len(results) // 3)), layout="constrained")
    for place, (task, result) in enumerate(results.items(), 1):
        axes, curve = figure.add_subplot(-(-len(results) // 3), 3, place), result["curve"]
        score_by = result["unseen"].get("score_by")
        name = "solved" if "solved" in curve and not score_by else "actor"
        label = score_by or {"solved": "share solved", "actor": "return"}[name]
        axes.plot([seconds / 60 for seconds in curve["seconds"]], curve[name], marker=".")
        axes.set(title=task, xlabel="minutes", ylabel=label)
        axes.set(xlim=0, ylim=(0, 1.02) if name == "solved" else 0)
    figure.savefig(ROOT / "docs" / "zoo.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN")
    parser.add_argument("--alone", action="store_true", help="its best actor, as that is smaller")
    options = parser.parse_args()
    results = {row["run"]: row for row in map(json.loads, RESULTS.read_text().splitlines())}
    for path in options.runs:
        ship(competitor.Run(path), results[path.name], options.alone)
    draw()


if __name__ == "__main__":
    main()
