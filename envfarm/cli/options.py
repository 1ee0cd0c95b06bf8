"""Options that several commands share."""

import dataclasses
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from envfarm import limits
from envfarm.commandline import add_env_args, add_key_file, add_wrappers, between, printable
from envfarm.server.orders import Orders

if TYPE_CHECKING:
    from envfarm.launch.outcome import Outcome

_SECONDS = between(float, 0.1, limits.MAX_TIMEOUT)


def add_orders(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--env",
        action="append",
        required=True,
        metavar="ID",
        help="a Gymnasium id, module:Id or file.py:factory to host; may be repeated",
    )
    add_env_args(parser)
    add_wrappers(parser, "a wrapper that clients may ask for", default=[])
    add(
        "--capacity",
        type=between(int, 1, limits.MAX_CAPACITY),
        metavar="N",
        help=f"simulators, one process each (default: the cores, {limits.cores()})",
    )
    add(
        "--step-timeout",
        type=_SECONDS,
        default=limits.STEP_TIMEOUT,
        metavar="S",
        help="kill a simulator whose step or reset takes longer (default: %(default)g)",
    )
    add(
        "--lease-timeout",
        type=_SECONDS,
        default=limits.LEASE_TIMEOUT,
        metavar="S",
        help="take back a lease that sits idle for longer (default: %(default)g)",
    )
    add(
        "--recycle-memory",
        type=between(float, 0, 1e9),
        metavar="MB",
        help="between episodes, replace a simulator that has grown by this much; 0 never does "
        "(default: 512, or less where memory is short)",
    )
    for name, what in (("steps", "frames"), ("episodes", "episodes")):
        text = f"replace a simulator after this many {what}"
        add(f"--recycle-{name}", type=between(int, 1, 2**62), metavar="N", help=text)
    add(
        "--allow-args",
        nargs="*",
        metavar="KEY",
        help="the only arguments of the env that clients may set (default: any)",
    )
    add(
        "--program",
        nargs="*",
        action="extend",
        metavar="NAME",
        help="the only programs that clients may run (default: those installed)",
    )
    add("--verbose", action="store_true", help="show what the simulators print")
    add_key_file(parser)


def orders(arguments: Namespace) -> Orders:
    given: dict[str, Any] = vars(arguments) | {"env_args": dict(arguments.env_arg)}
    return Orders(**{field.name: given[field.name] for field in dataclasses.fields(Orders)})


def add_drain(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--drain",
        type=between(float, 0, limits.MAX_TIMEOUT),
        default=limits.DRAIN_SECONDS,
        metavar="S",
        help="how long a stopping farm lets episodes go on (default: %(default)g)",
    )


def add_machines(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "farms",
        nargs="?",
        metavar="FARMLIST",
        help="the machines; with --ray, the list to write (default: farms.txt)",
    )
    add("--ray", metavar="ADDRESS", help="use the nodes of the Ray cluster there, or `auto`")
    add("--python", metavar="PATH", help="the Python with envfarm on each (default: python3)")
    add("--ssh", default="ssh", metavar="COMMAND", help="how to log in (default: %(default)s)")
    add("--json", action="store_true", help="print a JSON list of the outcomes")
    add_drain(parser)


def report(outcomes: Iterable["Outcome"], as_json: bool) -> int:
    """Print each as it comes. Returns the exit status."""
    seen = []
    for outcome in outcomes:
        seen.append(outcome._asdict())
        if not as_json:
            print(printable("  ".join(filter(None, outcome))), flush=True)
    if as_json:
        print(json.dumps(seen))
    if failed := [outcome["farm"] for outcome in seen if outcome["did"] == "failed"]:
        said = f"{len(failed)} of {len(seen)} failed: {', '.join(failed)}"
        print(f"envfarm: error: {said}. Mend them, and run this again.", file=sys.stderr)
    return int(bool(failed))
