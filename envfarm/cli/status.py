"""Show each farm's leases, speed, memory, faults and versions."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from envfarm.commandline import add_key_file, between, printable


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("farms", nargs="*", default=["127.0.0.1"], metavar="HOST[:PORT]|FARMLIST")
    add("--json", action="store_true", help="print a JSON list of the farms")
    add("--watch", action="store_true", help="show it again and again, until Ctrl-C")
    add(
        "--interval",
        type=between(float, 0.1, 86_400),
        default=2.0,
        metavar="S",
        help="with --watch, the time between (default: %(default)g)",
    )
    add_key_file(parser)


def run(arguments: Namespace) -> int:
    from envfarm.client.farmer import Farmer

    farmer = Farmer(arguments.farms, arguments.key_file)
    while True:
        farms = farmer.status()
        if arguments.json:
            print(json.dumps(farms), flush=True)
        else:
            if arguments.watch:
                print("\x1b[H\x1b[J" * sys.stdout.isatty() + time.strftime("%X"))
            print(*map(printable, _lines(farms)), sep="\n", flush=True)
        errors = [farm["error"] for farm in farms if "error" in farm]
        for error in filter(None, [*errors, farmer.farms.trouble]):
            print(f"envfarm: error: {printable(error)}", file=sys.stderr)
        if not arguments.watch:
            return int(bool(errors))
        time.sleep(arguments.interval)


def _lines(farms: list[dict[str, Any]]) -> list[str]:
    rows = [["farm", "leases", "steps/s", "memory", "faults", "recycled", "version", "envs"]]
    notes = []
    for farm in farms:
        rows.append(
            [farm["farm"], *(["no answer", *"------"] if "error" in farm else _cells(farm))]
        )
        if farm.get("last_fault"):
            notes.append(f"Last fault at {farm['farm']}: {farm['last_fault'][:300]}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + notes


def _cells(farm: dict[str, Any]) -> list[str]:
    leases = f"{farm['leased']} of {farm['capacity']} leased"
    if "versions" not in farm:  # a farm of the first release
        return [leases, *"-----", ", ".join(farm["envs"])]
    versions = farm["versions"]
    return [
        leases + ", draining" * farm["draining"],
        f"{farm['steps_per_second']:.0f}",
        f"{farm['memory'] / 1e6:.0f} MB",
        str(farm["faults"]),
        str(farm["recycled"]),
        f"{versions.get('competitor', '?')}, Python {versions['python']}",
        ", ".join(
            f"{env} ({' '.join(prints) or '-'})" for env, prints in farm["fingerprints"].items()
        ),
    ]
