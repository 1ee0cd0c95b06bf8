"""List the tasks that work by their bare ids, what is installed, and how to get the rest."""

import json
import textwrap
from argparse import ArgumentParser, Namespace
from typing import Any

MOST_LISTED = 8  # of a setting's values


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="list every id of each simulator")
    parser.add_argument("--json", action="store_true", help="print one JSON list")


def run(arguments: Namespace) -> None:
    from competitor.tasks.families import FAMILIES
    from competitor.tasks.presets import preset

    rows: list[dict[str, Any]] = []
    for family in FAMILIES:
        lack = family.lack()
        more = family.all_ids() if arguments.all and not lack else []
        rows += [
            {
                "id": env_id,
                "simulator": family.name,
                "about": family.tasks.get(env_id, ""),
                "installed": not lack,
                "fix": lack,
                "preset": preset(env_id),
            }
            for env_id in dict.fromkeys([*family.tasks, *more])
        ]
    if arguments.json:
        print(json.dumps(rows))
        return
    width = max(len(row["id"]) for row in rows if row["about"])
    simulator = None
    for row in rows:
        if row["simulator"] != simulator:
            simulator = row["simulator"]
            print(f"{simulator}: {'installed' if row['installed'] else 'not ready. ' + row['fix']}")
        print(f"  {row['id']:<{width}}  {row['about']}".rstrip())
        if settings := ", ".join(f"{name}={_brief(v)}" for name, v in row["preset"].items()):
            lines = textwrap.fill(f"preset: {settings}", 96 - width)
            print(textwrap.indent(lines, " " * (width + 4)))
    print("Train on one with `competitor train ID --out RUN`.", end="")
    print("" if arguments.all else " `competitor tasks --all` lists more.")


def _brief(value: Any) -> Any:
    long = isinstance(value, list) and len(value) > MOST_LISTED
    return f"[{len(value)} of them; see --json]" if long else value
