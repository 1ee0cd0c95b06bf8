"""Train an agent, or resume a run."""

import dataclasses
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from competitor.cli.options import add_farm, add_settings, keywords
from competitor.config.settings import GROUPS
from competitor.learners.registry import ALGORITHMS
from envfarm.commandline import add_env_args


def add_options(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s ID --out RUN [options]\n       %(prog)s --resume RUN [options]"
    add = parser.add_argument
    add("env", nargs="?", metavar="ID", help="a Gymnasium id, module:Id or file.py:factory")
    add("--out", metavar="RUN", help="a new folder for the run")
    add("--resume", metavar="RUN", help="carry a run on; settings marked * may change")
    add("--config", metavar="FILE.toml", help="settings, as `name = value`; flags win")
    add("--init-from", metavar="RUN|AGENT", help="start from that agent's weights")
    add("--init-memory", action=BooleanOptionalAction, help="and from that run's memory")
    add_env_args(parser)
    add_farm(parser)
    for group in GROUPS:
        own = [field for field in dataclasses.fields(group) if field.name in group.__annotations__]
        users = [name for name, one in ALGORITHMS.items() if issubclass(one.settings, group)]
        scope = f", for {', '.join(users)}" if 0 < len(users) < len(ALGORITHMS) else ""
        add_settings(parser.add_argument_group(f"{group.__doc__} settings{scope}"), own)


def run(arguments: Namespace) -> None:
    from competitor.training.launch import train

    train(**keywords(arguments))
