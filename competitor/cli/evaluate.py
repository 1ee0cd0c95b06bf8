"""Score an agent on seeded episodes, without noise."""

import json
import shlex
import statistics
from argparse import ArgumentParser, Namespace

from competitor.cli.options import add_agent, add_look_ahead, add_opponent, add_simulators, keywords
from competitor.figures import RETURN, short
from envfarm.commandline import printable


def add_options(parser: ArgumentParser) -> None:
    add_agent(parser)
    add_look_ahead(parser)
    add_opponent(parser)
    add = parser.add_argument
    add("--episodes", default=10, metavar="N", help="(default: %(default)s)")
    add("--record", metavar="DIR", help="keep the episodes, for `report` and --demonstrations")
    add("--no-film", dest="film", action="store_false", help="record no film of the worst ones")
    add_simulators(parser)
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> None:
    from competitor.evaluation.contenders import written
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
    if "opponent" in score:
        print(f"Against {printable(score['opponent'])}", written(score), sep="\n")
    else:
        print(f"  falls   {score['falls']}")
        print(
            f"  others  {score['successes']} succeeded, {score['timeouts']} reached the time limit"
        )
    for task, mean in score.get("tasks", {}).items():
        print(f"  task {task:<2} {short(mean)}")
    if "solved" in score and "opponent" not in score:
        ever = f", {score['ever_solved']:.0%} at some frame" if "ever_solved" in score else ""
        print(f"  solved  {score['solved']:.0%} at their end{ever}")
    if score["faults"]:
        print(f"  faults  {score['faults']} more episodes were cut short, and are not counted")
    if score["score_by"] != RETURN and score["score"] is not None:
        print(f"  score   {short(score['score'])}, by {score['score_by']}")
    _print_figures(score["figures"], score["info"])
    if arguments.record:
        print(f"Recorded them. See the worst: competitor report {shlex.quote(arguments.record)}")


def _print_figures(figures: dict[str, float], last: dict[str, float]) -> None:
    sums = {n: value for n, value in figures.items() if n.startswith(("info.", "shape."))}
    if width := max(map(len, sums), default=0):
        print(f"\n  {'mean':<{width}} {'sum':>11} {'last':>11}")
    for name, total in sums.items():
        end = last.get(name.removeprefix("info."))
        print(f"  {name:<{width}} {total:11.5g}", *[] if end is None else [f"{end:11.5g}"])
