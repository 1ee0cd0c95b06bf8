"""The `envfarm` command: one thin file for each subcommand."""

from collections.abc import Sequence

from envfarm.cli import down, keygen, serve, status, up
from envfarm.commandline import Parser
from envfarm.errors import EnvfarmError

COMMANDS = {"serve": serve, "status": status, "up": up, "down": down, "keygen": keygen}


def main(words: Sequence[str] | None = None) -> int:
    parser = Parser(prog="envfarm", description="Simulations as a service.")
    parser.add_commands(COMMANDS)
    return parser.run(words, (EnvfarmError, OSError))
