"""Start a farm on each machine of a list, or on each node of a Ray cluster."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from envfarm.cli.options import add_machines, add_orders, orders, report
from envfarm.commandline import between
from envfarm.errors import EnvfarmError
from envfarm.net import keys
from envfarm.net.address import DEFAULT_PORT


def add_options(parser: ArgumentParser) -> None:
    add_machines(parser)
    add = parser.add_argument
    add("--sync", type=Path, metavar="DIR", help="copy this folder of env code to each, first")
    add_orders(parser)
    add("--host", default="", help="where each listens (default: wherever it is reached)")
    add(
        "--port",
        type=between(int, 1, 65535),
        metavar="P",
        help=f"with --ray, the port to use where it is free (default: {DEFAULT_PORT})",
    )


def run(arguments: Namespace) -> int:
    from envfarm.launch import code, ssh
    from envfarm.net.farmlist import FarmList

    a, farms = arguments, arguments.farms or "farms.txt"
    if a.port and not a.ray:
        raise EnvfarmError("--port goes with --ray. Write each farm's port in the farm list.")
    if a.python and a.ray:
        raise EnvfarmError("Ray's nodes use the Python that Ray runs in. Leave out --python.")
    entries = [] if a.ray else FarmList(farms).entries().values()
    if not (key := keys.read(a.key_file)):
        raise EnvfarmError(
            "Farms on other machines need a key. Make one with `envfarm keygen farm.key`, "
            "and give --key-file farm.key."
        )
    asked, synced = replace(orders(a), port=a.port or DEFAULT_PORT), code.Code()
    if a.sync:
        synced = code.Code.read(a.sync, key)
        env, wrapper = ([code.within(a.sync, n) for n in names] for names in (a.env, a.wrapper))
        asked = replace(asked, env=env, wrapper=wrapper)
    if a.ray:
        from envfarm.launch import cluster

        return report(cluster.up(a.ray, Path(farms), asked, key, synced, a.drain), a.json)
    return report(ssh.up(entries, ssh.Login(a.ssh, a.python), asked, key, synced, a.drain), a.json)
