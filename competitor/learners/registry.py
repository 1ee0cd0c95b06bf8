"""Finds each `--algo`: in the folders of this package, and among those that others installed."""

import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points

from competitor import learners
from competitor.errors import SettingsError
from competitor.learners.algorithm import Algorithm
from competitor.learners.settings import LearnerSettings
from envfarm.errors import summary

GROUP = "competitor.learners"


@cache
def built_in() -> dict[str, Algorithm]:
    """In order of rank."""
    found: dict[str, Algorithm] = {}
    for module in pkgutil.iter_modules(learners.__path__, f"{learners.__name__}."):
        if module.ispkg:
            found |= import_module(module.name).ALGORITHMS
    return dict(sorted(found.items(), key=lambda item: item[1].rank))


def installed() -> list[str]:
    """The names of the others. Each is imported only when it is asked for."""
    return sorted(entry_points(group=GROUP).names - built_in().keys())


def find(name: str) -> Algorithm:
    if name in built_in():
        return built_in()[name]
    for entry in entry_points(group=GROUP, name=name):
        try:
            algorithm = entry.load()
        except Exception as error:
            raise SettingsError(
                f"--algo {name} cannot be loaded from {entry.value}: {summary(error)}. "
                "Mend that package, or install it again."
            ) from error
        if not (
            isinstance(algorithm, Algorithm) and issubclass(algorithm.settings, LearnerSettings)
        ):
            raise SettingsError(
                f"--algo {name} points to {entry.value}. Make that an `Algorithm`, whose settings "
                "extend `LearnerSettings`."
            )
        return algorithm
    raise SettingsError(
        f"--algo must be {' or '.join([*built_in(), *installed()])}, not {name!r:.80}. "
        "For a learner from another package, install that package."
    )
