"""Dispatches to the subcommands, which import their heavy parts only when they run."""

import atexit
import gc
from collections.abc import Sequence

from competitor.cli import (
    compare,
    distill,
    ensemble,
    evaluate,
    export,
    layout,
    match,
    play,
    rehearse,
    report,
    runs,
    status,
    submit,
    sweep,
    tasks,
    tournament,
    train,
)
from competitor.errors import CompetitorError
from envfarm.commandline import Parser
from envfarm.errors import EnvfarmError

COMMANDS = {
    "train": train,
    "status": status,
    "runs": runs,
    "compare": compare,
    "sweep": sweep,
    "evaluate": evaluate,
    "play": play,
    "match": match,
    "tournament": tournament,
    "ensemble": ensemble,
    "distill": distill,
    "layout": layout,
    "report": report,
    "export": export,
    "rehearse": rehearse,
    "submit": submit,
    "tasks": tasks,
}


def main(words: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # or the last collection spends up to a second on torch's objects
    parser = Parser(prog="competitor", description="Train agents on env farms, and submit them.")
    parser.add_commands(COMMANDS)
    return parser.run(words, (CompetitorError, EnvfarmError, OSError))
