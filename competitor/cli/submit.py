"""Check an agent, send it to a grader, and add a line to the run's record of submissions."""

from argparse import ArgumentParser, Namespace
from functools import partial

from competitor.cli.options import add_agent, add_farm, add_look_ahead, keywords
from submissions import defaults


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--to",
        required=True,
        metavar="TARGET",
        help="an osim-rl grader at http(s)://HOST:PORT or redis://HOST:PORT, or myochallenge",
    )
    add("--dry-run", action="store_true", help="make every check, and open no attempt")
    add("--token-file", metavar="FILE", help="(default: $OSIM_TOKEN or $MYOCHALLENGE_TOKEN)")
    add("--task", metavar="NAME", help="the grader's name for the task (default: from the env)")
    add("--phase", default=1, metavar="N", help="the competition's phase (default: 1)")
    add(
        "--year",
        metavar="YEAR",
        help="a Redis grader's: until 2018 they spoke JSON, and since then msgpack "
        "(default: 2017 for OsimRun-v0, 2018 for OsimProsthetics-v0, or else 2019)",
    )
    add("--email", metavar="ADDRESS", help="the team's (default: as in `evalmc login`)")
    add(
        "--timeout",
        default=defaults.PATIENCE,
        metavar="S",
        help="seconds to wait for each of the grader's answers (default: %(default)g)",
    )
    add(
        "--episodes",
        metavar="N",
        help=f"to play here first (default: 1; for myochallenge, {defaults.REHEARSAL_EPISODES})",
    )
    add_agent(parser)
    add_look_ahead(parser)
    add_farm(parser)


def run(arguments: Namespace) -> None:
    from submissions.sending.submission import submit

    submit(**keywords(arguments), say=partial(print, flush=True))
