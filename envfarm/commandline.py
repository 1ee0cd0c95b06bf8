"""What both command lines share: option spelling, `KEY=VALUE` pairs, and errors in plain words."""

import argparse
import ast
import difflib
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """Takes `-` or `_` in options. Each subcommand sets `run`, a function of the arguments."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.prepare: Callable[[list[str]], None] = lambda words: None  # may add options for them
        self.hint: Callable[[str], str | None] = lambda option: None  # on one that is unknown

    def knows(self, option: str) -> bool:
        return option in self._option_string_actions

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = [_dashed(word) for word in (sys.argv[1:] if args is None else args)]
        self.prepare(words)
        parsed, extra = super().parse_known_args(words, namespace)
        if extra:
            option = next((w for w in extra if w.startswith("--")), extra[0]).partition("=")[0]
            near = difflib.get_close_matches(option, self._option_string_actions, n=1)
            better = self.hint(option) or (near[0] if near else "")
            self.error(f"{option} is not understood" + (f"; try {better}" if better else ""))
        return parsed, extra

    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):
            message += "; join a value that begins with `-` to it with `=`"
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")

    def add_commands(self, modules: Mapping[str, ModuleType]) -> None:
        """Each module has a docstring, `add_options(parser)` and `run(arguments)`."""
        commands = self.add_subparsers(required=True, metavar="COMMAND")
        for name, module in modules.items():
            command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
            module.add_options(command)
            command.set_defaults(run=module.run)

    def run(self, words: Sequence[str] | None, expected: tuple[type[Exception], ...]) -> int:
        """Run the chosen subcommand. `expected` errors are printed without a traceback."""
        for name in ("stdout", "stderr"):
            if getattr(sys, name) is None:  # closed, so its number would go to a file of ours
                setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        arguments = self.parse_args(words)
        try:
            status = arguments.run(arguments) or 0
            sys.stdout.flush()
            return status
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        except expected as error:
            print(f"{self.prog}: error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 128 + signal.SIGINT


def _dashed(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word


def between(kind: type, low: float, high: float) -> Callable[[str], Any]:
    """An argparse type for an int or a float within bounds."""

    def read(text: str) -> Any:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        wanted = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"must be {wanted} from {low} to {high}, not {text}")

    return read


def pair(text: str) -> tuple[str, Any]:
    """An argparse type for KEY=VALUE. A value that is not a JSON or Python literal is text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text}")
    readers: tuple[Callable[[str], Any], ...] = (json.loads, ast.literal_eval)
    for read in readers:
        try:
            return key.strip(), read(value)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    return key.strip(), value


def add_key_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--key-file", metavar="FILE", help="the farms' key (default: $ENVFARM_KEY_FILE)"
    )


def add_env_args(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env-arg",
        type=pair,
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="an argument for the env's constructor; may be repeated",
    )


def add_wrappers(parser: argparse.ArgumentParser, text: str, default: Any = None) -> None:
    parser.add_argument(
        "--wrapper",
        action="extend",
        nargs="+",
        default=default,
        metavar="module:Class|file.py:Class",
        help=text,
    )


def printable(text: str) -> str:
    """Another machine's words, on one line and with nothing that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
