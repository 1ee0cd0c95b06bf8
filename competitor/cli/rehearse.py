"""Play an export as a grader would, or with --serve, be a grader for others."""

import json
import signal
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from typing import Any

from competitor.cli.options import add_farm, add_opponent, add_player, keywords
from competitor.errors import CompetitorError, SettingsError
from competitor.settings import flag
from envfarm.commandline import add_env_args, add_wrappers, between
from envfarm.limits import MAX_CAPACITY, MAX_TIMEOUT
from submissions import defaults

_SERVING = ("host", "port", "redis", "tokens", "scores", "attempts", "workers")


def add_options(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--task ID] [options]\n       %(prog)s --serve --task ID [options]"
    add = partial(parser.add_argument, default=SUPPRESS)
    add("folder", nargs="?", metavar="DIR", help="an export; its policy.py will be run")
    add("--task", metavar="ID", help="the env to play (default: as in training)")
    add_env_args(parser)
    add_wrappers(parser, "wrappers that the grader has around its env, innermost first")
    add_player(parser, "the export's")
    add_opponent(parser)
    add(
        "--episodes",
        metavar="N",
        help=f"(default: {defaults.REHEARSAL_EPISODES}, or a known contest's; "
        f"with --serve, {defaults.CONTEST_EPISODES})",
    )
    add(
        "--seed",
        metavar="S",
        help=f"the first episode's (default: {defaults.UNSEEN_SEED}; with --serve, a secret one)",
    )
    add(
        "--clip",
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the grader's range for actions (default: a known grader's, or the env's bounds)",
    )
    add(
        "--step-limit",
        type=between(float, 1e-6, MAX_TIMEOUT),
        metavar="S",
        help=f"seconds allowed for a decision (default: any; with --serve, {defaults.PATIENCE:g})",
    )
    add(
        "--format",
        type=str.lower,
        choices=defaults.FORMS,
        help="the file to play (default: python; onnx for a MyoChallenge task)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_farm(parser)

    add = partial(parser.add_argument_group("a local grader").add_argument, default=SUPPRESS)
    add("--serve", action="store_true", help="grade others, over osim-rl's HTTP protocol")
    add("--host", help="where to listen; all but loopback need --tokens (default: 127.0.0.1)")
    add(
        "--port",
        type=between(int, 0, 65535),
        help=f"0 picks a free one (default: {defaults.GRADER_PORT})",
    )
    add("--redis", metavar="URL", help="speak the Redis protocol instead, through this server")
    add("--tokens", metavar="FILE", help="lines of `team,token` (default: any token will do)")
    add("--scores", metavar="FILE", help=f"where scores are kept (default: {defaults.SCORES})")
    add("--attempts", type=between(int, 1, 10**9), metavar="N", help="for each team (default: any)")
    add(
        "--workers",
        type=between(int, 1, MAX_CAPACITY),
        metavar="N",
        help="attempts at once on this machine (default: the cores)",
    )


def run(arguments: Namespace) -> None:
    options = keywords(arguments)
    if arguments.opponent is None:
        del options["opponent"]
    if options.pop("serve", False):
        if "task" not in options or {"folder", "format", "opponent"} & {*options} or arguments.json:
            raise SettingsError(
                "--serve takes --task ID, and no DIR, --format, --opponent or --json."
            )
        _serve(options)
        return
    if misplaced := [name for name in _SERVING if name in options]:
        raise SettingsError(f"{flag(misplaced[0])} belongs to a local grader. Add --serve.")
    if "folder" not in options:
        raise SettingsError("Name a folder that `competitor export` wrote, or give --serve.")
    from submissions.rehearsal import rehearse, summary

    report = rehearse(**options)
    print(json.dumps(report) if arguments.json else summary(report), flush=True)
    for warning in report["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    if report["late"]:
        raise CompetitorError(
            f"{report['late']} decisions took longer than the --step-limit of "
            f"{options['step_limit']:g} s. Export a smaller ensemble, or one actor."
        )


def _serve(options: dict[str, Any]) -> None:
    from submissions.grading.service import serve

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(**options, say=partial(print, flush=True))
