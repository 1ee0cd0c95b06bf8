"""List the features that an agent would see, under these settings, or that a trained one sees."""

import json
import os
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from competitor import zoo
from competitor.cli.options import add_farm, add_settings, keywords
from competitor.config.settings import RunSettings
from competitor.errors import SettingsError
from envfarm.commandline import add_env_args, add_wrappers, printable

_SETTINGS = (
    *("keep", "drop", "relative", "heading", "differences", "earlier", "action_range"),
    *("group", "mirror", "mirror_pairs", "mirror_flip"),
)


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", metavar="ID|RUN|AGENT")
    add("--config", metavar="FILE.toml", help="settings, as for `train`")
    add("--json", action="store_true", help="print one JSON object")
    add_env_args(parser)
    add_wrappers(parser, "as for `train`")
    add_settings(parser, [field for field in fields(RunSettings) if field.name in _SETTINGS])
    add_farm(parser)


def run(arguments: Namespace) -> None:
    from competitor.design.preview import of_agent, of_env

    options = keywords(arguments)
    settings = {name: options.pop(name) for name in _SETTINGS if name in options}
    named = arguments.env
    if named and os.path.exists(zoo.locate(named)) and not named.endswith(".py"):
        if settings or options["config"] or options["env_args"]:
            raise SettingsError("A trained agent's layout is fixed. To try settings, name its env.")
        layout = of_agent(named)
    else:
        layout = of_env(options.pop("config"), options, settings)
    if arguments.json:
        print(json.dumps(layout))
        return
    for kind, rows in layout.items():
        print(f"{len(rows)} {kind[:-1] if len(rows) == 1 else kind}")
        width = max(len(row["name"]) for row in rows)
        for place, row in enumerate(rows):
            print(printable(f"{place:5}  {row['name']:<{width}}  {_remarks(row)}").rstrip())


def _remarks(row: dict[str, Any]) -> str:
    text = f"{row['low']:g} to {row['high']:g}" if "low" in row else ""
    text += f"{row['example']:10.4g}" if "example" in row else ""
    return text + (f"  mirrors {row['mirror']}" if row.get("mirror") else "")
