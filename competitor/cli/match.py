"""Play two against each other in a game, swapping seats, and count who wins."""

import json
from argparse import ArgumentParser, Namespace

from competitor.cli.options import WHO, add_game, keywords
from competitor.figures import short
from envfarm.commandline import printable


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="WHO", help=WHO)
    parser.add_argument("second", metavar="WHO", help="its opponent")
    parser.add_argument("--video", metavar="FILE", help="film a game in each seat, as .mp4 or .gif")
    add_game(parser)


def run(arguments: Namespace) -> None:
    from competitor.evaluation.contenders import written
    from competitor.experiments.matches import match

    found = match(**keywords(arguments))
    if arguments.json:
        print(json.dumps(found))
        return
    print(printable(f"{' against '.join(found['players'])}, in {found['env']}"))
    print(written(found))
    print(f"  return: mean {short(found['mean'])}, standard deviation {short(found['std'])}")
    if found["faults"]:
        print(f"  {found['faults']} more episodes were cut short by faults, and are not counted")
    if arguments.video:
        print(f"Wrote {arguments.video}.")
