"""Write a new key file."""

from argparse import ArgumentParser, Namespace

from envfarm.net import keys


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--tls", action="store_true", help="for mutual TLS, which also encrypts")


def run(arguments: Namespace) -> None:
    keys.generate(arguments.file, arguments.tls)
    print(f"Wrote {arguments.file}. Pass it as --key-file to each farm and client.")
