"""Drain and stop the farms that `up` started."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from envfarm.cli.options import add_machines, report


def add_options(parser: ArgumentParser) -> None:
    add_machines(parser)
    parser.add_argument("--key-file", help=SUPPRESS)  # not needed, but natural to give


def run(arguments: Namespace) -> int:
    from envfarm.launch import ssh
    from envfarm.net.farmlist import FarmList

    a = arguments
    if a.ray:
        from envfarm.launch import cluster

        return report(cluster.down(a.ray, a.drain), a.json)
    entries = FarmList(a.farms or "farms.txt").entries().values()
    return report(ssh.down(entries, ssh.Login(a.ssh, a.python), a.drain), a.json)
