"""What both command lines share: option spelling, `KEY=VALUE` pairs, and errors in plain words."""

import argparse
import ast
import difflib
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from types import ModuleType
from typing import Any, NoReturn

MAX_DEPTH = 32  # of a setting's or an argument's lists and tables
MAX_WORD = 200  # characters in one of its keys or numbers
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
TOO_LONG = f"it has a key or a number of more than {MAX_WORD} characters"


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
    key, equals, written = text.partition("=")
    if not equals or not (key := key.strip()):
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text:.80}")
    value, trouble = written, ""
    readers: tuple[Callable[[str], Any], ...] = (json.loads, ast.literal_eval)
    for read in readers:
        try:
            value = read(written)
            break
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    else:  # past the readers' own limits, a literal must not pass for text
        if re.match(r"\s*([\[({]|[-+]?[0-9]+\s*$)", written):
            trouble = written_excess(written)
    if trouble := trouble or excess({key: value}):
        raise argparse.ArgumentTypeError(f"simplify {key:.40}: {trouble}")
    return key, value


def excess(value: Any) -> str:
    """Which limit a setting or an argument is past, if any. It may hold itself."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        keys = [key for item in level if isinstance(item, Mapping) for key in item]
        if any(isinstance(key, str) and len(key) > MAX_WORD for key in keys) or any(
            isinstance(item, int) and item.bit_length() > 4 * MAX_WORD for item in keys + level
        ):
            return TOO_LONG
        inner = {id(item): item for item in level if isinstance(item, Mapping | list | tuple)}
        if not inner:
            return ""
        level = [v for i in inner.values() for v in (i.values() if isinstance(i, Mapping) else i)]
    return TOO_DEEP


# Comments, and the four kinds of string. One that is never closed runs on, so this takes one pass.
_QUOTED = re.compile(
    r"""\#.*|"{3}(?:\\[\s\S]?|[^\\])*?(?:"{3,5}|\Z)|'{3}[\s\S]*?(?:'{3,5}|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?"""
)


def written_excess(text: str) -> str:
    """As `excess`, for TOML or a literal that is yet to be read: a reader may hang on it."""
    bare = _QUOTED.sub("_", text)
    steps = (1 if bracket in "[({" else -1 for bracket in re.findall(r"[][(){}]", bare))
    dots = (run.count(".") for run in re.split(r"[=,\n]", bare))
    if max(accumulate(steps), default=0) > MAX_DEPTH or max(dots) >= MAX_DEPTH:
        return TOO_DEEP
    return TOO_LONG if max(map(len, re.split(r"[^\w-]", bare))) > MAX_WORD else ""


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
