"""Play a match between each two of several, and rate them."""

import json
from argparse import ArgumentParser, Namespace

from competitor.cli.columns import print_columns
from competitor.cli.options import WHO, add_game, keywords


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("whos", nargs="+", metavar="WHO", help=WHO)
    add_game(parser)


def run(arguments: Namespace) -> None:
    from competitor.experiments.matches import tournament

    found = tournament(**keywords(arguments))
    if arguments.json:
        print(json.dumps(found))
        return
    players = found["players"]

    def cell(results: dict[str, int] | None) -> str | None:
        return "{wins}-{losses}-{draws}".format(**results) if results else None

    rows = [
        [
            *(place, one["name"], round(one["rating"]), cell(one)),
            *(cell(one["against"].get(other["name"])) for other in players),
        ]
        for place, one in enumerate(players, 1)
    ]
    heading = ["", "player", "rating", "won-lost-drawn"]
    print_columns([*heading, *(f"against {row[0]}" for row in rows)], rows)
    if found["faults"]:
        print(f"{found['faults']} more episodes were cut short by faults, and are not counted.")
