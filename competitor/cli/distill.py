"""Teach one small actor to act as an ensemble does, and score both."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial

from competitor.cli.options import add_env, add_simulators, keywords
from competitor.figures import short


def add_options(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, default=SUPPRESS)
    add("source", metavar="RUN|AGENT", help="the teacher; a run stands for its ensemble")
    add("--out", required=True, metavar="AGENT", help="a new agent file")
    add("--hidden", metavar="N", help="units in each of the student's two layers (default: 64)")
    add("--steps", metavar="N", help="decisions to learn from (default: 30000)")
    add("--episodes", metavar="N", help="episodes to score each on (default: 20)")
    add("--seed", metavar="S", help="the first of those episodes' seeds (default: 0)")
    add("--pick", metavar="best|latest|ensemble|STEP", help="another of the run's agents")
    add_env(parser)
    add_simulators(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from competitor.ensembles.distillation import distill

    say = partial(print, flush=True, file=sys.stderr if arguments.json else sys.stdout)
    result = distill(**keywords(arguments), say=say)
    if arguments.json:
        print(json.dumps(result))
        return
    print(f"Wrote {result['out']}. On {result['episodes']} unseen episodes:")
    for name in ("before", "after"):
        mean, falls, weights = result[name].values()
        score = "most faulted" if mean is None else f"mean {short(mean)}"
        print(f"  {name:<7} {score}, {falls} falls, {weights:,} weights")
