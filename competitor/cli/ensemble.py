"""Build one agent from several runs and agent files, choosing its members by validation."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial

from competitor.cli.options import add_env, add_simulators, keywords
from competitor.config.settings import VOTES, RunSettings


def add_options(parser: ArgumentParser) -> None:
    add = partial(parser.add_argument, default=SUPPRESS)
    add("sources", nargs="+", metavar="RUN|AGENT", help="a run offers its best snapshots")
    add("--out", required=True, metavar="AGENT", help="a new agent file")
    add("--ace", metavar="N", help="most actors in the ensemble (default: 10)")
    add(
        "--vote",
        metavar="|".join(VOTES),
        help=f"(default: {RunSettings.vote}; mean where members score choices)",
    )
    add("--episodes", metavar="N", help="episodes in each validation (default: 5)")
    add("--pick", metavar="best|latest|ensemble|STEP", help="take only this agent of each run")
    add_env(parser)
    add_simulators(parser)


def run(arguments: Namespace) -> None:
    from competitor.ensembles.assembly import ensemble

    agent = ensemble(**keywords(arguments), say=partial(print, flush=True))
    print(f"Wrote {arguments.out}: {agent}.")
