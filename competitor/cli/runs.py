"""List the runs in a tree of folders, with the settings that differ."""

import json
from argparse import ArgumentParser, Namespace

from competitor.cli.columns import print_columns


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("places", nargs="+", metavar="DIR", help="runs, or folders of them")
    parser.add_argument("--json", action="store_true", help="print one JSON list")


def run(arguments: Namespace) -> None:
    from competitor.experiments.survey import list_runs, written

    items = list_runs(arguments.places)
    if arguments.json:
        print(json.dumps(items))
    elif items:
        names = ("path", "env", "seed", "state", "steps", "score")
        rows = [[*(i[n] for n in names), i.get("error") or written(i["settings"])] for i in items]
        print_columns([*names, "settings that differ"], rows)
    else:
        print("There are no runs there.")
