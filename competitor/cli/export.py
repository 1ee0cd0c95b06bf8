"""Write an agent as model.onnx and policy.py, checked against the agent on real episodes."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from competitor.cli.options import add_agent, add_farm, keywords
from submissions.defaults import CHECK_EPISODES, FORMS


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="a new or empty folder")
    add(
        "--format",
        type=str.lower,
        choices=("all", *FORMS),
        default="all",
        help="`all` leaves out model.onnx if the agent keeps state; `onnx` fails (default: all)",
    )
    add("--overwrite", action="store_true", help="replace an earlier export in DIR")
    add("--episodes", default=CHECK_EPISODES, metavar="N", help="to check (default: %(default)s)")
    add_agent(parser)
    add_farm(parser)


def run(arguments: Namespace) -> None:
    from submissions.exporting.folder import export

    manifest = export(**keywords(arguments), say=partial(print, file=sys.stderr, flush=True))
    check = manifest["check"]
    print(f"Took {manifest['agent']}.")
    print(f"Wrote {', '.join(manifest['sha256'])} and manifest.json to {arguments.out}.")
    print(f"The export acts as the agent does, in all {check['frames']} frames checked.")
    if check["ties"]:
        print(f"In {check['ties']} of them the vote was a tie, which rounding broke differently.")
    for name, reason in manifest["left_out"].items():
        print(f"Left out {name}. {reason}")
