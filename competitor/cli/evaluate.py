"""Score an agent on seeded episodes, without noise."""

import json
import statistics
from argparse import ArgumentParser, Namespace

from competitor.cli.options import add_agent, add_simulators, keywords
from competitor.figures import short


def add_options(parser: ArgumentParser) -> None:
    add_agent(parser)
    add = parser.add_argument
    add("--episodes", default=10, metavar="N", help="(default: %(default)s)")
    add_simulators(parser)
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from competitor.evaluation.scoring import evaluate

    score = evaluate(**keywords(arguments))
    if arguments.json:
        print(json.dumps(score))
        return
    returns, lengths = score["returns"], score["lengths"]
    print(f"Took {score['agent']}.")
    print(f"{len(returns)} episodes of {score['env']}")
    print(
        f"  return  mean {short(score['mean'])}, standard deviation {short(score['std'])}, "
        f"from {short(min(returns))} to {short(max(returns))}"
    )
    print(
        f"  length  mean {statistics.fmean(lengths):.0f} frames, "
        f"from {min(lengths)} to {max(lengths)}"
    )
    print(f"  falls   {score['falls']}")
    print(f"  others  {score['successes']} succeeded, {score['timeouts']} reached the time limit")
    for task, mean in score.get("tasks", {}).items():
        print(f"  task {task:<2} {short(mean)}")
    if "solved" in score:
        print(f"  solved  {score['solved']:.0%} at their end")
    if score["faults"]:
        print(f"  faults  {score['faults']} more episodes were cut short, and are not counted")
