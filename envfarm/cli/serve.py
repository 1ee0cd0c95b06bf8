"""Host simulators for clients to lease."""

import ipaddress
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from envfarm.cli.options import add_drain, add_orders, orders
from envfarm.commandline import between
from envfarm.net import keys
from envfarm.net.address import DEFAULT_PORT


def add_options(parser: ArgumentParser) -> None:
    add_orders(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="where to listen; all but loopback need a key")
    add(
        "--port",
        type=between(int, 0, 65535),
        default=DEFAULT_PORT,
        help="0 picks a free one (default: %(default)s)",
    )
    add_drain(parser)


def run(arguments: Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.default_int_handler)

    def waits(error: Exception) -> None:
        print(f"Clients must bring arguments. {error}", file=sys.stderr)

    with orders(arguments).open(keys.read(arguments.key_file), waits) as farm:
        signal.signal(signal.SIGUSR1, lambda *_: farm.drain(arguments.drain))
        host, asked = farm.address.host, arguments.host.strip("[]").lower()
        if ipaddress.ip_address(host).is_loopback and asked not in (host, "localhost"):
            print(
                f"{asked} means {host} on this machine, which no other can reach. "
                "To serve them, give --host 0.0.0.0.",
                file=sys.stderr,
            )
        hosted = ", ".join(farm.env_ids)
        with suppress(KeyboardInterrupt):
            print(f"Serving {hosted} on {farm.address}, capacity {farm.pool.capacity}", flush=True)
            farm.serve()
