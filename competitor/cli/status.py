"""Show how a run is doing, live or stopped."""

import json
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from typing import Any

from competitor.figures import RETURN, short
from envfarm.commandline import printable


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN", help="a run folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--features", action="store_true", help="add each feature's mean and spread"
    )


def run(arguments: Namespace) -> None:
    from competitor.runs.diagnosis import diagnose
    from competitor.runs.features import features
    from competitor.runs.run import Run

    opened = Run(arguments.source)
    status = opened.status()
    status["diseases"] = [disease._asdict() for disease in diagnose(opened, status)]
    for note in [*opened.notes, *(error.damage for error in opened.manifests()[1])]:
        print(note, file=sys.stderr)
    if arguments.features:
        status["features"] = features(opened)
    if arguments.json:
        print(json.dumps(status))
        return
    recent, best = status.get("recent_return"), status.get("best_score")
    by = f", by {opened.config.run.score_by}" * (opened.config.run.score_by != RETURN)
    snapshots = status["snapshots"]
    by_farm = ", ".join(f"{n} at {farm}" for farm, n in status.get("faults_by_farm", {}).items())
    rows = {
        "steps": f"{status['steps']} of {status['total_steps']}",
        **({"stage": status["stage"]} if "stage" in status else {}),
        "episodes": status["episodes"],
        "updates": status["updates"],
        "memory": f"{status['memory']} transitions",
        "faults": f"{status['faults']}" + f" ({by_farm})" * bool(by_farm),
        "time": timedelta(seconds=round(status["seconds"])),
        "return": "none yet"
        if recent is None
        else f"{short(recent)} in recent episodes, with noise",
        "best": "not validated yet" if best is None else f"{short(best)} in validation{by}",
        "snapshots": ", ".join(map(str, ["..."] * (len(snapshots) > 8) + snapshots[-8:])) or "none",
    }
    why = f" by its {status['reason']}" if status["state"] == "stopped" else ""
    print(f"{status['run']}: {status['env']}, {status['state']}{why}")
    for name, value in rows.items():
        print(f"  {name:<10} {value}")
    for text in (status["advice"], *(f"* {disease['text']}" for disease in status["diseases"])):
        print(textwrap.fill(printable(text), 90, break_on_hyphens=False))
    if arguments.features:
        _print_features(status["features"])


def _print_features(features: list[dict[str, Any]]) -> None:
    width = max(len("feature"), *(len(feature["name"]) for feature in features))
    print(f"\n{'feature':<{width}} {'mean':>11} {'spread':>11}")
    for f in features:
        flag = "  constant" * f["constant"]
        print(f"{printable(f['name']):<{width}} {f['mean']:11.4g} {f['std']:11.4g}{flag}")
    print(f"{sum(f['constant'] for f in features)} of {len(features)} are constant.")
