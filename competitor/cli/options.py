"""Options that several commands share."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from dataclasses import Field
from typing import Any

from competitor.settings import flag
from envfarm.commandline import add_env_args, add_key_file, add_wrappers, between
from envfarm.envs.ids import PLAYER, WRAPPERS
from envfarm.limits import MAX_CAPACITY

WHO = "a run, an agent, zoo:NAME, FILE.onnx, random, idle or a scripted player"


def keywords(arguments: Namespace) -> dict[str, Any]:
    """The options, as the function behind a command takes them."""
    options = {
        name: value for name, value in vars(arguments).items() if name not in ("run", "json")
    }
    options["env_args"] = dict(options.pop("env_arg"))
    if (wrappers := options.pop("wrapper", None)) is not None:
        options["env_args"][WRAPPERS] = wrappers
    if (player := options.pop("player", None)) is not None:
        options["env_args"][PLAYER] = player
    return options


def add_settings(parser: Any, fields: Iterable[Field[Any]], shown: bool = True) -> None:
    for field in fields:
        rules = field.metadata
        text = rules["doc"] + (
            "" if field.default in (None, ()) else f" (default: {field.default})"
        )
        form: dict[str, Any] = {"metavar": "|".join(rules["choices"]) or rules["form"]}
        if field.type is bool:
            form = {"action": BooleanOptionalAction}
        elif rules["form"].endswith("..."):
            form = {"action": "extend", "nargs": "+", "metavar": rules["form"].rstrip(".")}
        elif field.default == ():
            form["action"] = "append"
        text += " *" * rules["resumable"]
        parser.add_argument(
            flag(field.name),
            default=SUPPRESS,
            help=text.replace("%", "%%") if shown else SUPPRESS,
            **form,
        )


def add_env(parser: ArgumentParser) -> None:
    parser.add_argument("--env", metavar="ID", help="the env to play (default: as in training)")
    add_env_args(parser)
    add_wrappers(parser, "the env's wrappers, innermost first (default: as in training)")


def add_player(parser: ArgumentParser, default: str = "the first, if roles differ") -> None:
    parser.add_argument("--player", metavar="NAME", help=f"in a game, whose (default: {default})")


def add_opponent(parser: ArgumentParser) -> None:
    parser.add_argument("--opponent", metavar="WHO", help=f"in a game: {WHO}")


def add_look_ahead(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--look-ahead",
        metavar="N",
        help="on OsimRun-v0, play the next steps on the twin first: "
        "0 only avoids falls, and N also tries that many plans for speed",
    )


def add_farm(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--farm",
        action="append",
        metavar="HOST[:PORT]|FARMLIST",
        help="where to lease simulators; may be repeated (default: embedded, on this machine)",
    )
    add_key_file(parser)
    parser.add_argument(
        "--allow-mismatch",
        action="store_true",
        default=SUPPRESS,
        help="take simulators whose source, version, arguments or spaces differ",
    )


def add_simulators(parser: ArgumentParser) -> None:
    add_farm(parser)
    parser.add_argument(
        "--workers", type=between(int, 1, MAX_CAPACITY), metavar="N", help="most simulators to use"
    )


def add_agent(parser: ArgumentParser) -> None:
    """Which agent to take, and the episodes to play it on."""
    add = parser.add_argument
    add("source", metavar="RUN|AGENT", help="a run folder, an agent file or zoo:NAME")
    add(
        "--pick",
        metavar="best|latest|ensemble|STEP",
        help="which of a run's agents (default: best, or latest before any validation)",
    )
    add_env(parser)
    add_player(parser)
    add(
        "--seed",
        type=between(int, 0, 2**62),
        default=0,
        metavar="S",
        help="the first episode's seed; the next has S + 1 (default: 0)",
    )
    add(
        "--action-repeat",
        type=between(int, 1, 1000),
        metavar="K",
        help="frames for each decision (default: as in training)",
    )


def add_game(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", metavar="GAME", help="(default: that of the first agent)")
    add_env_args(parser)
    add_wrappers(parser, "the game's wrappers, innermost first")
    add("--episodes", default=20, metavar="N", help="in a match (default: %(default)s)")
    add("--seed", default=0, metavar="S", help="of the first game, in both seats (default: 0)")
    add_simulators(parser)
    add("--json", action="store_true", help="print one JSON object")
