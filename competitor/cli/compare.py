"""Say which of several settings is better, from their runs' seeds."""

import json
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from typing import Any

from competitor.cli.columns import print_columns
from competitor.figures import short
from envfarm.commandline import printable


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("places", nargs="+", metavar="DIR|RUN", help="runs, or folders of them")
    add("--score", metavar="X", help="the score to time (default: the lowest group's)")
    add("--episodes", metavar="N", help="score each agent on unseen ones, and not by validation")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from competitor.experiments.comparison import compare
    from competitor.experiments.survey import written

    found = compare(arguments.places, arguments.score, arguments.episodes)
    if arguments.json:
        print(json.dumps(found))
        return
    groups = found["groups"]
    heading = ["group", "runs", "IQM", "95% interval", "beats the first"]
    rows = [
        [
            *(group["name"], len(group["runs"]), group["iqm"]),
            " to ".join(map(short, group["interval"])),
            None if group is groups[0] else f"{group['beats'][groups[0]['name']]:.0%}",
            *(_time(group["time_to_score"]), written(group["settings"])),
        ]
        for group in groups
    ]
    print_columns([*heading, f"time to {short(found['score'])}", "settings"], rows)
    print("", *map(printable, (*found["notes"], found["verdict"])), sep="\n")


def _time(to_score: dict[str, Any]) -> str:
    if to_score["steps"] is None:
        return f"only {to_score['reached']} got there"
    return f"{timedelta(seconds=round(to_score['seconds']))}, {to_score['steps']} steps"
