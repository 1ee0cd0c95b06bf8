"""Dispatches to the subcommands, which import their heavy parts only when they run."""

from collections.abc import Sequence

from competitor.cli import ensemble, evaluate, play, status, tasks, train
from competitor.errors import CompetitorError
from envfarm.commandline import Parser
from envfarm.errors import EnvfarmError

COMMANDS = {
    "train": train,
    "status": status,
    "evaluate": evaluate,
    "play": play,
    "ensemble": ensemble,
    "tasks": tasks,
}


def main(words: Sequence[str] | None = None) -> int:
    parser = Parser(prog="competitor", description="Train agents on env farms, and play them back.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_options(command)
        command.set_defaults(run=module.run)
    return parser.run(words, (CompetitorError, EnvfarmError, OSError))
