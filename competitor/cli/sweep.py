"""Search settings, env arguments and shaping weights, and name the best."""

import json
import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from competitor.cli.columns import print_columns
from competitor.cli.options import add_farm
from competitor.errors import CompetitorError, Interrupted
from competitor.figures import short


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE.toml", help="a train config, with [sweep] and [sweep.vary]")
    add("--out", type=Path, required=True, metavar="DIR", help="the same command resumes there")
    add_farm(parser)
    add("--ray", nargs="?", const="auto", metavar="HOST:PORT", help="train on that Ray cluster")
    add("--json", action="store_true", help="print one JSON object, at the end")


def run(arguments: Namespace) -> int:
    from competitor.experiments.study import BEST
    from competitor.experiments.survey import written
    from competitor.experiments.sweeping import sweep

    options = {
        name: value for name, value in vars(arguments).items() if name not in ("run", "json")
    }
    try:
        result = sweep(**options, quiet=arguments.json)
    except Interrupted as error:
        return 128 + error.signal
    report = _report(arguments.out)
    if arguments.json:
        print(json.dumps(result))
        return 0
    rows = [
        [name, one["iqm"], " to ".join(map(short, one["interval"])), written(one["settings"])]
        for name, one in result["finals"].items()
    ]
    print()
    print_columns(["on fresh seeds", "IQM", "95% interval", "settings"], rows)
    print(f"\nThe best is {result['winner']}. {result['verdict']}{report}")
    print(f"Train it: competitor train --config {shlex.quote(str(arguments.out / BEST))} --out RUN")
    return 0


def _report(folder: Path) -> str:
    try:
        from competitor.report.writing import write_report

        return f"\nWrote {write_report(folder, folder / 'report.html', film=False)}."
    except CompetitorError as error:  # the sweep itself is done
        print(error, file=sys.stderr)
        return ""
