"""The `envfarm` command."""

import json
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from envfarm import keys, limits
from envfarm.address import DEFAULT_PORT, Address
from envfarm.commandline import Parser, add_key_file, between
from envfarm.errors import EnvfarmError


def main(words: Sequence[str] | None = None) -> int:
    parser = Parser(prog="envfarm", description="Simulations as a service.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    seconds = between(float, 0.1, limits.MAX_TIMEOUT)

    command = commands.add_parser("serve", help="host simulators for clients to lease")
    command.set_defaults(run=serve)
    add = command.add_argument
    add(
        "--env",
        action="append",
        required=True,
        metavar="ID",
        help="a Gymnasium id, module:Id or file.py:factory to host; may be repeated",
    )
    add(
        "--capacity",
        type=between(int, 1, limits.MAX_CAPACITY),
        default=min(limits.cores(), limits.MAX_CAPACITY),
        metavar="N",
        help="simulators, one process each (default: the cores, %(default)s)",
    )
    add("--host", default="127.0.0.1", help="where to listen; all but loopback need a key")
    add(
        "--port",
        type=between(int, 0, 65535),
        default=DEFAULT_PORT,
        help="0 picks a free one (default: %(default)s)",
    )
    add(
        "--step-timeout",
        type=seconds,
        default=limits.STEP_TIMEOUT,
        metavar="S",
        help="kill a simulator whose step or reset takes longer (default: %(default)g)",
    )
    add(
        "--lease-timeout",
        type=seconds,
        default=limits.LEASE_TIMEOUT,
        metavar="S",
        help="take back a lease that sits idle for longer (default: %(default)g)",
    )
    add("--verbose", action="store_true", help="show what the simulators print")
    add_key_file(command)

    command = commands.add_parser("status", help="show each farm's envs, capacity and leases")
    command.set_defaults(run=status)
    command.add_argument("farms", nargs="*", default=["127.0.0.1"], metavar="HOST[:PORT]|FARMLIST")
    command.add_argument("--json", action="store_true", help="print a JSON list of the farms")
    add_key_file(command)

    command = commands.add_parser("keygen", help="write a new key file")
    command.set_defaults(run=keygen)
    command.add_argument("file", metavar="FILE")

    return parser.run(words, (EnvfarmError, OSError))


def serve(arguments: Namespace) -> None:
    from envfarm.farm import Farm
    from envfarm.pool import Pool

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    pool = Pool(arguments.capacity, arguments.step_timeout, arguments.verbose)
    address = Address(arguments.host.strip("[]"), arguments.port)
    key = keys.read(arguments.key_file)
    with Farm(arguments.env, pool, address, key, arguments.lease_timeout) as farm:
        for waiting in pool.warm(farm.env_ids, {}):
            print(f"Clients must bring arguments. {waiting}", file=sys.stderr)
        hosted = ", ".join(farm.env_ids)
        with suppress(KeyboardInterrupt):
            print(f"Serving {hosted} on {farm.address}, capacity {pool.capacity}", flush=True)
            farm.serve()


def status(arguments: Namespace) -> int:
    from envfarm.farmer import Farmer

    farms = Farmer(arguments.farms, arguments.key_file).status()
    if arguments.json:
        print(json.dumps(farms))
    for farm in farms:
        if "error" in farm:
            print(f"envfarm: error: {farm['error']}", file=sys.stderr)
        elif not arguments.json:
            leases = f"{farm['leased']} of {farm['capacity']} leased"
            print(f"{farm['farm']}  {leases}  {', '.join(farm['envs'])}")
    return int(any("error" in farm for farm in farms))


def keygen(arguments: Namespace) -> None:
    keys.generate(arguments.file)
    print(f"Wrote {arguments.file}. Copy it to each farm and client, and pass it as --key-file.")
