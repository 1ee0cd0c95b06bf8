"""Train an agent, or resume a run."""

import dataclasses
import inspect
import os
import sys
from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from competitor import zoo
from competitor.cli.options import add_farm, add_player, add_settings, keywords
from competitor.config.aliases import our_name
from competitor.config.settings import RunSettings
from competitor.errors import Interrupted, SettingsError
from competitor.learners import registry
from competitor.learners.algorithm import Algorithm
from competitor.settings import flag, read_config
from envfarm.commandline import Parser, add_env_args, add_wrappers

# Those that `--help` shows
MAIN = (
    *("steps", "target_reward", "score_by", "time_limit", "seed", "algo", "workers", "device"),
    *("action_repeat", "window_length", "stateless", "discount", "hidden", "batch_size"),
    *("updates_per_step", "warmup", "noise", "memory_size", "ace", "reproducible"),
    "opponent",
)


class _HelpAll(Action):
    def __call__(self, parser: ArgumentParser, *_: Any) -> None:
        parser.print_help()
        parser.exit()


def add_options(parser: Parser) -> None:
    parser.usage = "%(prog)s ID --out RUN [options]\n       %(prog)s --resume RUN [options]"
    add = parser.add_argument
    add("--help-all", action=_HelpAll, nargs=0, help="show every setting, of every learner")
    add("env", nargs="?", metavar="ID", help="a Gymnasium id, module:Id or file.py:factory")
    add("--out", metavar="RUN", help="a new folder for the run")
    add("--resume", metavar="RUN", help="carry a run on; settings marked * may change")
    add("--config", metavar="FILE.toml", help="settings, as `name = value`, or zoo:NAME; flags win")
    add("--seeds", metavar="N", help="train that many runs, in RUN/seed-K; the same again resumes")
    add("--init-from", metavar="RUN|AGENT", help="start from its weights, or from a FILE.onnx")
    add("--init-memory", action=BooleanOptionalAction, help="and from that run's memory")
    add_env_args(parser)
    add_wrappers(parser, "Gymnasium wrappers for the env, innermost first")
    add_player(parser, "learn both roles")
    add_farm(parser)
    parser.prepare, parser.hint = partial(_add_settings, parser), our_name


def _add_settings(parser: Parser, words: list[str]) -> None:
    """Other packages' learners are imported only if the words may be about them."""
    parts = {part.lower() for word in words for part in word.split("=", 1)}
    others = registry.installed()
    named = _loaded([name for name in others if name in parts])
    shown = "--help-all" in parts
    algorithms = named | registry.built_in()  # where two have a setting, the first shapes its flag
    main = parser.add_argument_group("main settings; --help-all shows the rest")
    fields = {f.name: f for _, _, own in reversed(list(_groups(algorithms))) for f in own}
    add_settings(main, [fields[name] for name in MAIN])
    _add_groups(parser, algorithms, shown)
    if shown or any(part.startswith("--") and not parser.knows(part) for part in parts):
        _add_groups(parser, _loaded(others), shown)


def _loaded(names: list[str]) -> dict[str, Algorithm]:
    found = {}
    for name in names:
        with suppress(SettingsError):  # which the run that asks for it reports
            found[name] = registry.find(name)
    return found


def _add_groups(parser: Parser, algorithms: Mapping[str, Algorithm], shown: bool) -> None:
    for title, users, own in _groups(algorithms):
        scope = f", for {', '.join(users)}" if users and users != list(registry.built_in()) else ""
        if new := [field for field in own if not parser.knows(flag(field.name))]:
            add_settings(
                parser.add_argument_group(f"{title} settings{scope}") if shown else parser,
                new,
                shown,
            )


def _groups(algorithms: Mapping[str, Algorithm]) -> Iterator[tuple[str, list[str], list[Any]]]:
    """Each class of settings: its title, who uses it, and the fields that it declares."""
    kinds: list[Any] = [RunSettings, *(algorithm.settings for algorithm in algorithms.values())]
    for group in dict.fromkeys(group for kind in kinds for group in kind.__mro__[:-2]):
        users = [name for name, one in algorithms.items() if issubclass(one.settings, group)]
        declared = inspect.get_annotations(group)
        own = [field for field in dataclasses.fields(group) if field.name in declared]
        title = (group.__doc__ or "").partition("\n")[0]
        yield "own" if title.startswith(f"{group.__name__}(") else title, users, own


def run(arguments: Namespace) -> int:
    from competitor.experiments.seeds import is_group, train_seeds
    from competitor.training.launch import train

    if arguments.wrapper and not (arguments.env or arguments.resume or arguments.config):
        raise SettingsError("--wrapper takes every word after it. Put the env's id before it.")
    options = keywords(arguments)
    del options["help_all"]
    filed = read_config(zoo.locate(arguments.config, zoo.RECIPE)) if arguments.config else {}
    several = arguments.seeds is not None or is_group(arguments.resume)
    try:
        train_seeds(**options) if several or ("seeds" in filed and not arguments.resume) else train(
            **options
        )
    except Interrupted as error:
        return 128 + error.signal
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # nobody reads it, which is no failure of the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
