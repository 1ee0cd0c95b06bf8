"""Show how a run is doing, live or stopped."""

import json
from argparse import ArgumentParser, Namespace
from datetime import timedelta


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN", help="a run folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from competitor.training.run import Run

    status = Run(arguments.source).status()
    if arguments.json:
        print(json.dumps(status))
        return
    recent, best = status.get("recent_return"), status.get("best_score")
    snapshots = status["snapshots"]
    rows = {
        "steps": f"{status['steps']} of {status['total_steps']}",
        "episodes": status["episodes"],
        "updates": status["updates"],
        "memory": f"{status['memory']} transitions",
        "faults": status["faults"],
        "time": timedelta(seconds=round(status["seconds"])),
        "return": "none yet" if recent is None else f"{recent:.1f} in recent episodes, with noise",
        "best": "not validated yet" if best is None else f"{best:.1f} in validation",
        "snapshots": ", ".join(map(str, ["..."] * (len(snapshots) > 8) + snapshots[-8:])) or "none",
    }
    print(f"{status['run']}: {status['env']}, {status['state']}")
    for name, value in rows.items():
        print(f"  {name:<10} {value}")
