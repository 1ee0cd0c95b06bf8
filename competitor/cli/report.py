"""Write one HTML page on how runs went, or a picture of their curves."""

import os
from argparse import ArgumentParser, Namespace

from competitor.errors import CompetitorError


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="*",
        metavar="RUN",
        help="runs, groups, sweeps, or folders from `evaluate --record`",
    )
    add("--out", metavar="FILE", help="(default: report.html, or report.png)")
    add("--png", nargs="?", const="", metavar="FILE", help="write the curves alone")
    add("--no-film", action="store_true", help="leave the film out, and start no simulator")


def run(arguments: Namespace) -> None:
    from competitor.report.writing import write_report

    runs, png = arguments.runs, arguments.png
    if png and os.path.isdir(png):  # as in `report --png RUN`
        runs, png = [png, *runs], ""
    if png and arguments.out:
        raise CompetitorError("--png FILE and --out both name the one file to write. Give one.")
    out = png or arguments.out or ("report.html" if png is None else "report.png")
    if png is not None and not out.lower().endswith(".png"):
        raise CompetitorError(f"--png writes a picture, so end the name {out} in .png.")
    print(f"Wrote {write_report(runs, out, film=not arguments.no_film)}.")
