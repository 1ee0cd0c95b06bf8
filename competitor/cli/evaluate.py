"""Score an agent on seeded episodes, without noise."""

import json
import statistics
from argparse import ArgumentParser, Namespace

from competitor.cli.options import add_agent, add_farm
from envfarm.commandline import between
from envfarm.limits import MAX_CAPACITY


def add_options(parser: ArgumentParser) -> None:
    add_agent(parser)
    add = parser.add_argument
    add("--episodes", default=10, metavar="N", help="(default: %(default)s)")
    add_farm(parser)
    add("--workers", type=between(int, 1, MAX_CAPACITY), metavar="N", help="most simulators to use")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from competitor.training.evaluation import evaluate

    options = {k: v for k, v in vars(arguments).items() if k not in ("run", "json")}
    score = evaluate(env_args=dict(options.pop("env_arg")), **options)
    if arguments.json:
        print(json.dumps(score))
        return
    returns, lengths = score["returns"], score["lengths"]
    print(f"Took {score['agent']}.")
    print(f"{len(returns)} episodes of {score['env']}")
    print(
        f"  return  mean {score['mean']:.1f}, standard deviation {score['std']:.1f}, "
        f"from {min(returns):.1f} to {max(returns):.1f}"
    )
    print(
        f"  length  mean {statistics.fmean(lengths):.0f} frames, "
        f"from {min(lengths)} to {max(lengths)}"
    )
    print(f"  falls   {score['falls']}")
    if score["faults"]:
        print(f"  faults  {score['faults']} more episodes were cut short, and are not counted")
